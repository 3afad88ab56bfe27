"""Runs designs from AMD's compilers on a Strix through pyxrt: `corpus.py FOLDER`."""

import sys

import numpy as np
import pyxrt

TO_DEVICE = pyxrt.xclBOSyncDirection.XCL_BO_SYNC_BO_TO_DEVICE
FROM_DEVICE = pyxrt.xclBOSyncDirection.XCL_BO_SYNC_BO_FROM_DEVICE
folder, device = sys.argv[1], pyxrt.device(0)


def filled(buffer, array):
    buffer.write(array, 0)
    buffer.sync(TO_DEVICE)
    return buffer


def result(run, buffer):
    run.wait2()
    buffer.sync(FROM_DEVICE)
    return np.frombuffer(buffer.map(), np.int32)


def gemm():
    xclbin = pyxrt.xclbin(f"{folder}/npu2_gemm_i8_32core/design.xclbin")
    device.register_xclbin(xclbin)
    kernel = pyxrt.kernel(pyxrt.hw_context(device, xclbin.get_uuid()), "MLIR_AIE")
    words = np.fromfile(f"{folder}/npu2_gemm_i8_32core/insts.txt", np.uint32)
    stream = filled(pyxrt.bo(device, words.nbytes, pyxrt.bo.cacheable, kernel.group_id(1)), words)
    random = np.random.default_rng(1)
    a, b = (random.integers(-128, 128, shape, np.int8) for shape in [(128, 2048), (2048, 1024)])
    arrays = a, b, np.zeros((128, 1024), np.int32)
    buffers = [filled(pyxrt.ext.bo(device, array.nbytes), array) for array in arrays]
    product = result(kernel(3, stream, words.size, *buffers), buffers[2])
    assert np.array_equal(product, (a.astype(np.int32) @ b).ravel())


def full_elf():
    context = pyxrt.hw_context(device, pyxrt.elf(f"{folder}/npu2_reconfigure/full.elf"))
    data = np.arange(512, dtype=np.int32)
    buffer = filled(pyxrt.ext.bo(device, data.nbytes), data)
    added = result(pyxrt.ext.kernel(context, "main:sequence")(buffer), buffer) - data
    assert list(added) == [2] * 4 + [3] * 4 + [0] * 4 + [5] * 4 + [0] * 496


gemm()
full_elf()
print("passed")
