// A host on XRT's C++ API that knows nothing of this project. `host CASE` runs one case, on the files
// that `cargo xtask rig xrt` exports into the current folder.

#include <signal.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstdlib>
#include <fstream>
#include <functional>
#include <iostream>
#include <map>
#include <thread>

#include "xrt/experimental/xrt_elf.h"
#include "xrt/experimental/xrt_ext.h"
#include "xrt/experimental/xrt_kernel.h"
#include "xrt/experimental/xrt_module.h"
#include "xrt/xrt_bo.h"
#include "xrt/xrt_device.h"
#include "xrt/xrt_kernel.h"

#define CHECK(condition) \
  if (!(condition)) throw std::runtime_error("line " + std::to_string(__LINE__) + ": " #condition)

constexpr size_t WORDS = 2048, BYTES = 4 * WORDS;
constexpr uint64_t TRANSACTION = 3;

uint32_t sample(uint32_t seed, size_t n) { return (seed + n) * 0x9E3779B1u; }

void fill(xrt::bo &buffer, uint32_t seed) {
  for (size_t n = 0; n < WORDS; n++) buffer.map<uint32_t *>()[n] = sample(seed, n);
  buffer.sync(XCL_BO_SYNC_BO_TO_DEVICE);
}

bool holds(xrt::bo &buffer, uint32_t seed, uint32_t gain) {
  buffer.sync(XCL_BO_SYNC_BO_FROM_DEVICE);
  for (size_t n = 0; n < WORDS; n++)
    if (buffer.map<uint32_t *>()[n] != gain * sample(seed, n)) return false;
  return true;
}

struct Design {
  xrt::device device{0};
  xrt::hw_context context;
  xrt::kernel kernel;
  xrt::bo stream;

  explicit Design(const std::string &name) {
    context = xrt::hw_context(device, device.register_xclbin(xrt::xclbin(name + ".xclbin")));
    kernel = xrt::kernel(context, "MLIR_AIE");
    use_stream(name);
  }

  void use_stream(const std::string &name) {
    std::ifstream file(name + ".bin", std::ios::binary);
    std::string bytes(std::istreambuf_iterator<char>(file), {});
    stream = xrt::bo(device, bytes.size(), XCL_BO_FLAGS_CACHEABLE, kernel.group_id(1));
    stream.write(bytes.data());
    stream.sync(XCL_BO_SYNC_BO_TO_DEVICE);
  }

  xrt::bo buffer(size_t bytes = BYTES) {
    return xrt::bo(device, bytes, XRT_BO_FLAGS_HOST_ONLY, kernel.group_id(3));
  }

  xrt::run prepare(xrt::bo &x, xrt::bo &y) {
    xrt::run run(kernel);
    run.set_arg(0, TRANSACTION);
    run.set_arg(1, stream);
    run.set_arg(2, uint32_t(stream.size() / 4));
    run.set_arg(3, x);
    run.set_arg(4, y);
    return run;
  }

  xrt::run start(xrt::bo &x, xrt::bo &y) {
    return kernel(TRANSACTION, stream, uint32_t(stream.size() / 4), x, y);
  }

  void check(uint32_t seed, uint32_t gain) {
    auto x = buffer(), y = buffer();
    fill(x, seed);
    CHECK(start(x, y).wait() == ERT_CMD_STATE_COMPLETED);
    CHECK(holds(y, seed, gain) && holds(x, seed, 1));
  }
};

void in_place() {
  Design design("triple");
  auto both = design.buffer();
  fill(both, 1);
  for (uint32_t gain : {3, 9, 27}) {
    design.start(both, both).wait2();
    CHECK(holds(both, 1, gain));
  }
}

void sub_buffers() {
  Design design("triple");
  auto whole = design.buffer(3 * BYTES);
  xrt::bo x(whole, BYTES, 36), y(whole, BYTES, BYTES + 40);
  auto &between = whole.map<uint32_t *>()[WORDS + 9] = 77;
  fill(x, 2);
  design.start(x, y).wait2();
  CHECK(holds(y, 2, 3) && holds(x, 2, 1) && between == 77);
}

void own_memory() {
  Design design("triple");
  xrt::bo x = xrt::ext::bo(design.device, aligned_alloc(4096, BYTES), BYTES);
  xrt::bo y = xrt::ext::bo(design.device, aligned_alloc(4096, BYTES), BYTES);
  fill(x, 3);
  design.start(x, y).wait2();
  CHECK(holds(y, 3, 3));
}

// Each job reads what the one before it wrote. There are more than the driver takes at once.
void queued(bool as_list) {
  Design design("triple");
  std::vector<xrt::bo> buffers{design.buffer()};
  std::vector<xrt::run> runs;
  xrt::runlist list(design.context);
  uint32_t gain = 1;
  fill(buffers[0], 4);
  for (size_t n = 0; n < 30; n++, gain *= 3) {
    buffers.push_back(design.buffer());
    runs.push_back(design.prepare(buffers[n], buffers[n + 1]));
    as_list ? list.add(runs[n]) : runs[n].start();
  }
  if (as_list) list.execute(), list.wait();
  else for (auto &run : runs) run.wait2();
  CHECK(holds(buffers.back(), 4, gain));
}

void elf() {
  Design design("triple");
  xrt::module module(xrt::elf("triple.elf"));
  xrt::ext::kernel kernel(design.context, module, "MLIR_AIE");
  for (uint32_t seed : {5, 6}) {
    xrt::bo x = xrt::ext::bo(design.device, BYTES), y = xrt::ext::bo(design.device, BYTES);
    fill(x, seed);
    kernel(TRANSACTION, 0, 0, x, y).wait2();
    CHECK(holds(y, seed, 3));
  }
}

// The first NPU has six contexts and four columns, so they also take turns.
void contexts() {
  std::vector<Design> designs;
  for (int n = 0; n < 6; n++) designs.emplace_back(n % 2 ? "quintuple" : "triple");
  for (int n = 0; n < 12; n++) designs[n % 6].check(n, n % 2 ? 5 : 3);
  bool is_refused = false;
  try {
    Design seventh("triple");
  } catch (const std::system_error &) {
    is_refused = true;
  }
  CHECK(is_refused);
  designs.pop_back();
  Design("triple").check(7, 3);
}

void threads() {
  Design shared("triple");
  std::vector<std::thread> all;
  for (uint32_t n = 0; n < 4; n++)
    all.emplace_back([&shared, n] {
      Design own("quintuple");
      for (uint32_t job = 0; job < 5; job++) shared.check(n << 8 | job, 3), own.check(n << 8 | job, 5);
    });
  for (auto &thread : all) thread.join();
}

template <class Work> void in_child(Work work) {
  pid_t child = fork();
  if (child == 0) work(), _exit(0);
  int status;
  CHECK(waitpid(child, &status, 0) == child && status == 0);
}

void children() {
  // Each ends with its context open, and there are more than the NPU has.
  for (uint32_t n = 0; n < 8; n++) in_child([n] { (new Design("triple"))->check(n, 3); });
  Design("quintuple").check(8, 5);
}

void shared_with_children() {
  Design design("quintuple");
  auto x = design.buffer(), y = design.buffer();
  in_child([&] { fill(x, 8); });
  design.start(x, y).wait2();
  in_child([&] { CHECK(holds(y, 8, 5)); });
}

void lost_to_a_child() {
  Design design("triple");
  design.check(14, 3);
  in_child([] {});
  try {
    design.check(14, 3);
  } catch (const std::system_error &) {
    // XRT's destructors would fail too.
    std::cout << "passed" << std::endl;
    _exit(0);
  }
  CHECK(false);
}

// For `cargo xtask bench`. The input has not changed, so it needs no sync.
void repeat(int jobs, bool keeps_run) {
  Design design("echo");
  auto x = design.buffer(), y = design.buffer();
  auto run = design.prepare(x, y);
  fill(x, 15);
  for (int n = 0; n < jobs; n++) {
    keeps_run ? (run.start(), run.wait2()) : design.start(x, y).wait2();
    y.sync(XCL_BO_SYNC_BO_FROM_DEVICE);
  }
  CHECK(holds(y, 15, 1));
}

// A job that a signal made run twice would triple its buffer twice.
void signals() {
  Design design("triple");
  auto both = design.buffer();
  fill(both, 9);
  struct sigaction action = {};
  action.sa_handler = [](int) {};
  action.sa_flags = SA_RESTART;
  itimerval often = {{0, 500}, {0, 500}};
  CHECK(sigaction(SIGALRM, &action, nullptr) == 0 && setitimer(ITIMER_REAL, &often, nullptr) == 0);
  uint32_t gain = 1;
  for (int n = 0; n < 40; n++, gain *= 3) design.start(both, both).wait2();
  CHECK(holds(both, 9, gain));
  design.check(10, 3);
}

void hang() {
  Design design("triple");
  auto x = design.buffer(), y = design.buffer();
  design.use_stream("starved");
  CHECK(design.start(x, y).wait() == ERT_CMD_STATE_TIMEOUT);
  design.use_stream("triple");
  design.check(11, 3);
}

void short_buffer() {
  Design design("triple");
  auto x = design.buffer(), y = design.buffer(BYTES / 2);
  CHECK(design.start(x, y).wait() == ERT_CMD_STATE_TIMEOUT);
  design.check(12, 3);
}

void failing_list() {
  Design design("triple");
  auto x = design.buffer(), y = design.buffer(), small = design.buffer(BYTES / 2);
  xrt::runlist list(design.context);
  auto good = design.prepare(x, y), bad = design.prepare(x, small);
  list.add(good), list.add(bad);
  fill(x, 13);
  list.execute();
  bool is_blamed = false;
  try {
    list.wait();
  } catch (const xrt::runlist::command_error &error) {
    is_blamed = error.get_run().get_handle() == bad.get_handle();
  }
  CHECK(is_blamed && holds(y, 13, 3));
}

void ends_as(const char *name, ert_cmd_state state) {
  Design design(name);
  auto x = design.buffer(), y = design.buffer();
  CHECK(design.start(x, y).wait() == state);
}

int main(int, char **arguments) {
  const std::map<std::string, std::function<void()>> cases = {
      {"in_place", in_place},
      {"sub_buffers", sub_buffers},
      {"own_memory", own_memory},
      {"queued", [] { queued(false); }},
      {"run_list", [] { queued(true); }},
      {"elf", elf},
      {"contexts", contexts},
      {"threads", threads},
      {"children", children},
      {"shared_with_children", shared_with_children},
      {"lost_to_a_child", lost_to_a_child},
      {"repeat_call", [=] { repeat(atoi(arguments[2]), false); }},
      {"repeat_run", [=] { repeat(atoi(arguments[2]), true); }},
      {"signals", signals},
      {"hang", hang},
      {"short_buffer", short_buffer},
      {"failing_list", failing_list},
      {"endless", [] { ends_as("endless", ERT_CMD_STATE_TIMEOUT); }},
      {"stray", [] { ends_as("stray", ERT_CMD_STATE_ERROR); }},
  };
  cases.at(arguments[1])();
  std::cout << "passed\n";
}
