"""A host on pyxrt that knows nothing of this project: `host.py NAME`, where NAME is the NPU's."""

import sys

import numpy as np
import pyxrt

TO_DEVICE = pyxrt.xclBOSyncDirection.XCL_BO_SYNC_BO_TO_DEVICE
FROM_DEVICE = pyxrt.xclBOSyncDirection.XCL_BO_SYNC_BO_FROM_DEVICE
WORDS = 2048

device = pyxrt.device(0)
assert device.get_info(pyxrt.xrt_info_device.name) == sys.argv[1]
xclbin = pyxrt.xclbin("triple.xclbin")
device.register_xclbin(xclbin)
context = pyxrt.hw_context(device, xclbin.get_uuid())
kernel = pyxrt.kernel(context, xclbin.get_kernels()[0].get_name())

words = np.fromfile("triple.bin", np.uint32)
stream = pyxrt.bo(device, words.nbytes, pyxrt.bo.cacheable, kernel.group_id(1))
stream.write(words, 0)
stream.sync(TO_DEVICE)

x, y = (pyxrt.bo(device, 4 * WORDS, pyxrt.bo.host_only, kernel.group_id(n)) for n in (3, 4))
x_mapped, y_mapped = (np.frombuffer(buffer.map(), np.uint32) for buffer in (x, y))
for seed in range(3):
    x_mapped[:] = np.random.default_rng(seed).integers(1 << 32, size=WORDS, dtype=np.uint32)
    x.sync(TO_DEVICE)
    # Like most Python hosts, it gives the stream's length in bytes where words are meant.
    state = kernel(3, stream, words.nbytes, x, y).wait()
    assert state == pyxrt.ert_cmd_state.ERT_CMD_STATE_COMPLETED, state
    y.sync(FROM_DEVICE)
    assert np.array_equal(y_mapped, 3 * x_mapped)
print("passed")
