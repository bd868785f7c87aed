// A PJRT plugin that forwards to OpenXLA's CPU plugin, with two changes: it accepts torch_xla's
// older execute options, and it takes a kernel's error aside. An error that XLA saw would poison
// every output of the graph, the model's weights among them.
#include <dlfcn.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <deque>
#include <mutex>
#include <string>
#include <utility>

#include "pjrt_c_api.h"
#include "xla/ffi/api/c_api.h"

namespace {

constexpr int kPluginMinorVersion = 81;
constexpr size_t kMostHandlers = 1024;
// The plugin speaks FFI 0.2. These versions' headers call a handler's execute stage the same way.
constexpr std::pair<int, int> kOldestFfi{0, 1}, kNewestFfi{0, 6};

// The plugin ships no header for its FFI extension. This is its layout in the pinned version.
struct RegisterHandlerArgs {
  size_t struct_size;
  const char* target;
  size_t target_size;
  XLA_FFI_Handler* handler;
  const char* platform;
  size_t platform_size;
  uint32_t traits;
};
struct FfiExtension {
  PJRT_Extension_Base base;
  void* unused[2];
  PJRT_Error* (*register_handler)(RegisterHandlerArgs*);
};

struct Handler {
  std::string target;
  XLA_FFI_Handler* function;
};
struct KernelError {
  const char* target;
  int code;
  std::string text;
};

const PJRT_Api* plugin;
const FfiExtension* ffi;
PJRT_Api adapted;

std::mutex mutex;
std::array<Handler, kMostHandlers> handlers;
size_t handler_count = 0;
std::deque<KernelError> errors;  // The first of each target.

// Keeps a text alive until this thread's next call from Python.
const char* Lend(std::string text) {
  thread_local std::string lent;
  lent = std::move(text);
  return lent.c_str();
}

std::string Consume(PJRT_Error* error) {
  PJRT_Error_Message_Args message{sizeof(message), nullptr, error, nullptr, 0};
  plugin->PJRT_Error_Message(&message);
  std::string text(message.message, message.message_size);
  PJRT_Error_Destroy_Args destroy{sizeof(destroy), nullptr, error};
  plugin->PJRT_Error_Destroy(&destroy);
  return text;
}

PJRT_Error* Execute(PJRT_LoadedExecutable_Execute_Args* args) {
  PJRT_ExecuteOptions options{};
  std::memcpy(&options, args->options, std::min(args->options->struct_size, sizeof(options)));
  options.struct_size = PJRT_ExecuteOptions_STRUCT_SIZE;
  PJRT_ExecuteOptions* const original = std::exchange(args->options, &options);
  PJRT_Error* const error = plugin->PJRT_LoadedExecutable_Execute(args);
  args->options = original;
  if (error != nullptr || args->device_complete_events == nullptr) return error;

  // This runs on torch_xla's worker thread. Waiting here means that once torch_xla calls a graph
  // done, its kernels' errors are known.
  for (size_t device = 0; device < args->num_devices; ++device) {
    PJRT_Event_Await_Args await{sizeof(await), nullptr, args->device_complete_events[device]};
    if (PJRT_Error* failure = plugin->PJRT_Event_Await(&await)) return failure;
  }
  return nullptr;
}

// The FFI cannot tell an error's code afterwards, so handlers get an API that notes it.
XLA_FFI_Error_Create* create_error;
thread_local int last_code;

XLA_FFI_Error* CreateErrorNotingCode(XLA_FFI_Error_Create_Args* args) {
  last_code = args->errc;
  return create_error(args);
}

const XLA_FFI_Api* NotingApi(const XLA_FFI_Api* api) {
  static const XLA_FFI_Api noting = [&] {
    XLA_FFI_Api copy{};  // Newer headers list more functions than the plugin has.
    std::memcpy(&copy, api, std::min(api->struct_size, sizeof(copy)));
    create_error = std::exchange(copy.XLA_FFI_Error_Create, CreateErrorNotingCode);
    return copy;
  }();
  return &noting;
}

// All bits set: NaN in every floating-point type. Other types get zeros.
void FillWithNan(const XLA_FFI_Buffer& buffer) {
  size_t bytes = 1;
  int fill = 0xFF;
  switch (buffer.dtype) {
    case XLA_FFI_DataType_F8E5M2:
    case XLA_FFI_DataType_F8E4M3FN:
      break;
    case XLA_FFI_DataType_S16:
    case XLA_FFI_DataType_U16:
      fill = 0;
      [[fallthrough]];
    case XLA_FFI_DataType_F16:
    case XLA_FFI_DataType_BF16:
      bytes = 2;
      break;
    case XLA_FFI_DataType_S32:
    case XLA_FFI_DataType_U32:
      fill = 0;
      [[fallthrough]];
    case XLA_FFI_DataType_F32:
      bytes = 4;
      break;
    case XLA_FFI_DataType_S64:
    case XLA_FFI_DataType_U64:
      fill = 0;
      [[fallthrough]];
    case XLA_FFI_DataType_F64:
    case XLA_FFI_DataType_C64:
      bytes = 8;
      break;
    case XLA_FFI_DataType_C128:
      bytes = 16;
      break;
    default:
      fill = 0;
  }
  for (int64_t dim = 0; dim < buffer.rank; ++dim) bytes *= buffer.dims[dim];
  std::memset(buffer.data, fill, bytes);
}

// XLA drops a handler whose version it does not support, and its registration reports nothing.
thread_local std::string version_problem;

XLA_FFI_Error* AskMetadata(const Handler& handler, XLA_FFI_CallFrame* frame) {
  if (frame->extension_start->type != XLA_FFI_Extension_Metadata) return handler.function(frame);
  auto* const extension = reinterpret_cast<XLA_FFI_Metadata_Extension*>(frame->extension_start);

  // Newer headers write more fields than the plugin has room for.
  std::array<XLA_FFI_Metadata, 2> answer{};
  answer[0].struct_size = extension->metadata->struct_size;
  XLA_FFI_Metadata* const asked = std::exchange(extension->metadata, answer.data());
  XLA_FFI_Error* const error = handler.function(frame);
  extension->metadata = asked;
  asked->traits = answer[0].traits;
  asked->api_version = answer[0].api_version;

  const std::pair built(asked->api_version.major_version, asked->api_version.minor_version);
  if (error == nullptr && kOldestFfi <= built && built <= kNewestFfi) {
    asked->api_version = frame->api->api_version;
    return nullptr;
  }
  const auto shown = [](std::pair<int, int> version) {
    return std::to_string(version.first) + "." + std::to_string(version.second);
  };
  version_problem = "expected a handler built for FFI " + shown(kOldestFfi) + " to " +
                    shown(kNewestFfi) + ", got " +
                    (error != nullptr ? "one that rejects the plugin" : "one for " + shown(built)) +
                    ". Compile it with the headers of jaxlib 0.6.2 to 0.12.2";
  return error;
}

const char* MessageOf(const XLA_FFI_Api* api, XLA_FFI_Error* error) {
#if XLA_FFI_API_MINOR < 4  // Then the function was renamed.
  XLA_FFI_Error_GetMessage_Args args{sizeof(args), nullptr, error, nullptr};
  api->XLA_FFI_Error_GetMessage(&args);
#else
  XLA_FFI_Error_GetDetails_Args args{sizeof(args), nullptr, error, nullptr, {}};
  api->XLA_FFI_Error_GetDetails(&args);
#endif
  return args.message;
}

[[gnu::noinline]] XLA_FFI_Error* Run(const Handler& handler, XLA_FFI_CallFrame* frame) {
  // An extension is XLA asking for the handler's metadata, not running it.
  if (frame->extension_start != nullptr) return AskMetadata(handler, frame);

  const XLA_FFI_Api* const api = std::exchange(frame->api, NotingApi(frame->api));
  KernelError failure{handler.target.c_str(), XLA_FFI_Error_Code_UNKNOWN, "unknown exception"};
  try {
    XLA_FFI_Error* const error = handler.function(frame);
    frame->api = api;
    if (error == nullptr) return nullptr;
    failure.text = MessageOf(api, error);
    if (0 < last_code && last_code <= XLA_FFI_Error_Code_UNAUTHENTICATED) failure.code = last_code;
    XLA_FFI_Error_Destroy_Args destroy{sizeof(destroy), nullptr, error};
    api->XLA_FFI_Error_Destroy(&destroy);
  } catch (const std::exception& exception) {
    failure.text = exception.what();
  } catch (...) {
  }
  frame->api = api;

  for (int64_t i = 0; i < frame->rets.size; ++i) {
    FillWithNan(*static_cast<XLA_FFI_Buffer*>(frame->rets.rets[i]));
  }
  const std::lock_guard lock(mutex);
  const auto same_target = [&](const KernelError& other) { return other.target == failure.target; };
  if (std::none_of(errors.begin(), errors.end(), same_target)) errors.push_back(std::move(failure));
  return nullptr;
}

// A handler is a bare function pointer, so each slot needs a function of its own.
template <size_t... kSlot>
constexpr std::array<XLA_FFI_Handler*, sizeof...(kSlot)> MakeEntries(
    std::index_sequence<kSlot...>) {
  return {[](XLA_FFI_CallFrame* frame) { return Run(handlers[kSlot], frame); }...};
}
constexpr auto kEntries = MakeEntries(std::make_index_sequence<kMostHandlers>());

}  // namespace

// The functions that Python calls return null, or the text of what went wrong.
extern "C" {

const PJRT_Api* GetPjrtApi() { return &adapted; }

const char* LoadPlugin(const char* path) {
  void* const library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
  void* const get_api = library == nullptr ? nullptr : dlsym(library, "GetPjrtApi");
  if (get_api == nullptr) return Lend(std::string("could not load the plugin: ") + dlerror());
  plugin = reinterpret_cast<const PJRT_Api* (*)()>(get_api)();

  for (auto* link = plugin->extension_start; link != nullptr; link = link->next) {
    if (link->type == PJRT_Extension_Type_FFI) ffi = reinterpret_cast<const FfiExtension*>(link);
  }
  const PJRT_Api_Version version = plugin->pjrt_api_version;
  if (version.major_version != 0 || version.minor_version != kPluginMinorVersion || !ffi) {
    return Lend("expected a plugin with PJRT C API 0." + std::to_string(kPluginMinorVersion) +
                " and its FFI extension, got " + std::to_string(version.major_version) + "." +
                std::to_string(version.minor_version));
  }
  adapted = *plugin;
  adapted.PJRT_LoadedExecutable_Execute = Execute;
  return nullptr;
}

const char* RegisterHandler(const char* target, XLA_FFI_Handler* function) {
  const std::lock_guard lock(mutex);
  if (handler_count == kMostHandlers) {
    return Lend("a process can have " + std::to_string(kMostHandlers) + " handlers");
  }
  handlers[handler_count] = {target, function};
  RegisterHandlerArgs args{
      sizeof(args), target, std::strlen(target), kEntries[handler_count], "Host", 4, 0};
  version_problem.clear();
  PJRT_Error* const error = ffi->register_handler(&args);
  const std::string problem = error != nullptr ? Consume(error) : "";
  if (!version_problem.empty()) return Lend(version_problem);
  if (error != nullptr) return Lend(problem);
  ++handler_count;
  return nullptr;
}

const char* TakeKernelError(int* code, const char** target) {
  const std::lock_guard lock(mutex);
  if (errors.empty()) return nullptr;
  KernelError error = std::move(errors.front());
  errors.pop_front();
  *code = error.code;
  *target = error.target;
  return Lend(std::move(error.text));
}

}  // extern "C"
