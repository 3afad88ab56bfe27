"""A host on pyxrt that knows nothing of this project: `host.py NAME`, where NAME is the NPU's."""

import sys

import numpy as np
import pyxrt

TO_DEVICE = pyxrt.xclBOSyncDirection.XCL_BO_SYNC_BO_TO_DEVICE
FROM_DEVICE = pyxrt.xclBOSyncDirection.XCL_BO_SYNC_BO_FROM_DEVICE
WORDS = 2048
SIDE = 512

device = pyxrt.device(0)
assert device.get_info(pyxrt.xrt_info_device.name) == sys.argv[1]


def load(name, *arrays):
    """Gives each of `arrays`, a type and a shape, in mapped memory, and a function that runs a job.

    The last is the design's output."""
    xclbin = pyxrt.xclbin(f"{name}.xclbin")
    device.register_xclbin(xclbin)
    context = pyxrt.hw_context(device, xclbin.get_uuid())
    kernel = pyxrt.kernel(context, xclbin.get_kernels()[0].get_name())

    words = np.fromfile(f"{name}.bin", np.uint32)
    stream = pyxrt.bo(device, words.nbytes, pyxrt.bo.cacheable, kernel.group_id(1))
    stream.write(words, 0)
    stream.sync(TO_DEVICE)

    buffers, mapped = [], []
    for n, (kind, shape) in enumerate(arrays, 3):
        size = np.empty(shape, kind).nbytes
        buffers.append(pyxrt.bo(device, size, pyxrt.bo.host_only, kernel.group_id(n)))
        mapped.append(np.frombuffer(buffers[-1].map(), kind).reshape(shape))

    def run():
        for buffer in buffers[:-1]:
            buffer.sync(TO_DEVICE)
        # Like most Python hosts, it gives the stream's length in bytes where words are meant.
        state = kernel(3, stream, words.nbytes, *buffers).wait()
        assert state == pyxrt.ert_cmd_state.ERT_CMD_STATE_COMPLETED, state
        buffers[-1].sync(FROM_DEVICE)

    return *mapped, run


def triple():
    x, y, run = load("triple", (np.uint32, WORDS), (np.uint32, WORDS))
    for seed in range(3):
        x[:] = np.random.default_rng(seed).integers(1 << 32, size=WORDS, dtype=np.uint32)
        run()
        assert np.array_equal(y, 3 * x)


def product():
    shape, random = (SIDE, SIDE), np.random.default_rng(0)
    a, b, c, run = load("product", (np.int16, shape), (np.int16, shape), (np.int32, shape))
    # Eleven bits each, so that no sum outgrows its 32.
    a[:], b[:] = random.integers(-1024, 1024, (2, *shape), np.int16)
    run()
    # Freivalds's check spares an emulated processor the product. It misses one in 2^24 wrong ones.
    probe = random.integers(1 << 24, size=SIDE, dtype=np.int64)
    assert np.array_equal(c @ probe, a @ (b @ probe))


triple()
product()
print("passed")
