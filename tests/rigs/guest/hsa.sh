# With amdgpu inserted there is a /dev/kfd, so ROCr starts although there is no GPU.
passes rocr /lib/libhsa-runtime64.so.1
