// A PJRT plugin that is another one under an accelerator's name, by which torch_xla tells devices.
#include <string_view>

#include "pjrt_c_api.h"

namespace {

PJRT_Api renamed;

PJRT_Error* PlatformName(PJRT_Client_PlatformName_Args* args) {
  static constexpr std::string_view kName = "neuron";
  args->platform_name = kName.data();
  args->platform_name_size = kName.size();
  return nullptr;
}

}  // namespace

extern "C" {

const PJRT_Api* GetPjrtApi() { return &renamed; }

void Rename(const PJRT_Api* plugin) {
  renamed = *plugin;
  renamed.PJRT_Client_PlatformName = PlatformName;
}

}  // extern "C"
