# With amdgpu inserted there is a /dev/kfd, so ROCr starts although there is no GPU.
passes rocr /lib/libhsa-runtime64.so.1

use hsa
prints 1 '0 agents of kind Aie' aie info
prints 1 "AMD's ROCr for the VCK5000" aie doctor
