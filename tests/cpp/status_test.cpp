// Unit tests of csrc/status. They need neither torch nor Python.
#include <cstdio>
#include <cstdlib>
#include <memory>
#include <stdexcept>
#include <string>

#include "status/macros.h"

namespace {

int allocations = 0;
int passed = 0;
int failed = 0;

void Expect(bool holds, txs::Frame where = txs::Frame::Here()) {
  ++(holds ? passed : failed);
  if (!holds) std::printf("FAILED %s at %s:%d\n", where.function, where.file, where.line);
}

constexpr int kOriginLine = __LINE__ + 2;
txs::Status CheckPositive(int number) {
  TXS_REQUIRE_AS(kIndexError, number > 0, "expected a positive number, got ", number, ".");
  return txs::OkStatus();
}

txs::StatusOr<int> Twice(int number) {
  TXS_RETURN_IF_ERROR(CheckPositive(number));
  return 2 * number;
}

txs::StatusOr<int> FourTimes(int number) {
  TXS_ASSIGN_OR_RETURN(const int doubled, Twice(number));
  return 2 * doubled;
}

txs::StatusOr<int> Outermost(int number) { TXS_RETURN(FourTimes(number)); }

void SuccessAllocatesNothing() {
  const int before = allocations;
  const auto result = Outermost(3);
  Expect(allocations == before);
  Expect(result.ok() && *result == 12);
  Expect(result.status().code() == txs::StatusCode::kOk);
  Expect(!Outermost(0).ok() && allocations > before);
}

void AnErrorRecordsEveryStep() {
  const txs::Status status = Outermost(-1).status();
  Expect(status.code() == txs::StatusCode::kOutOfRange);
  Expect(status.builtin() == txs::Builtin::kIndexError);
  Expect(status.message() == "expected a positive number, got -1.");
  std::string functions;
  for (const txs::Frame& frame : status.trace()) functions += std::string(frame.function) + " ";
  Expect(functions == "CheckPositive Twice FourTimes Outermost ");
  Expect(std::string(status.trace()[0].file) == "tests/cpp/status_test.cpp");
  Expect(status.trace()[0].line == kOriginLine);
}

void MessagesAreBuiltOnlyOnFailure() {
  int built = 0;
  const auto check = [&](bool holds) -> txs::Status {
    TXS_REQUIRE(holds, ++built);
    return txs::OkStatus();
  };
  Expect(check(true).ok() && built == 0);
  Expect(check(false).code() == txs::StatusCode::kInvalidArgument && built == 1);
}

void ValuesMayBeMoveOnly() {
  txs::StatusOr<std::unique_ptr<int>> boxed = std::make_unique<int>(7);
  const std::unique_ptr<int> taken = *std::move(boxed);
  Expect(*taken == 7);
}

void SuccessWithoutAValueIsAnError() { Expect(!txs::StatusOr<int>(txs::OkStatus()).ok()); }

void AnExceptionTravelsAsTheCause() {
  txs::Status status;
  try {
    throw std::range_error("theirs");
  } catch (...) {
    status = txs::Status::FromCurrentException();
  }
  Expect(status.code() == txs::StatusCode::kUnknown);
  try {
    std::rethrow_exception(status.cause());
  } catch (const std::range_error& error) {
    Expect(std::string(error.what()) == "theirs");
  }
}

template <typename Read>
std::string ThrownBy(Read read) {
  try {
    read();
  } catch (const std::exception& error) {
    return error.what();
  }
  return "nothing";
}

void ReadingTheValueOfAnErrorThrows() {
  const int line = __LINE__ + 1;
  txs::StatusOr<std::string> error = TXS_ERROR(kRuntimeError, "no value.");
  const std::string expected = txs::StrCat("Bad StatusOr access: no value. From ", __func__, " at ",
                                           __FILE__, ":", line, ".");
  Expect(ThrownBy([&] { return *error; }) == expected);
  Expect(ThrownBy([&] { return error->size(); }) == expected);
  Expect(ThrownBy([&] { return *std::move(error); }) == expected);

  const txs::Status taken = std::move(error).status();
  Expect(ThrownBy([&] { return *error; }) == "Bad StatusOr access: its status was moved out.");
  try {
    throw std::range_error("theirs");
  } catch (...) {
    error = txs::Status::FromCurrentException();
  }
  Expect(ThrownBy([&] { return *error; }) == "theirs");
}

}  // namespace

[[gnu::noinline]] void* operator new(std::size_t size) {
  ++allocations;
  return std::malloc(size);
}
[[gnu::noinline]] void operator delete(void* memory) noexcept { std::free(memory); }
[[gnu::noinline]] void operator delete(void* memory, std::size_t) noexcept { std::free(memory); }

int main() {
  SuccessAllocatesNothing();
  AnErrorRecordsEveryStep();
  MessagesAreBuiltOnlyOnFailure();
  ValuesMayBeMoveOnly();
  SuccessWithoutAValueIsAnError();
  AnExceptionTravelsAsTheCause();
  ReadingTheValueOfAnErrorThrows();
  std::printf("status: %d passed, %d failed\n", passed, failed);
  return failed == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}
