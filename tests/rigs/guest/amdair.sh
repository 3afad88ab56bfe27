use amdair
prints 1 'insmod amdair.ko' aie doctor
passes insmod /modules/amdair.ko
passes aie doctor
passes su user -c 'aie selftest --hang --no-probes'
prints 1 'out of device memory' client allocate 9

if [ -f /lib/libhsa-runtime64.so.1 ]; then
  use hsa
  passes aie doctor
  passes aie selftest --hang --no-probes
  passes client allocate 7
  prints 1 'out of device memory' client allocate 9
fi

# The driver keeps a crashed process's memory for good, so each crash moves the next one's heap.
use amdair
for _ in 1 2; do
  hold
  prints 1 'is in use' aie reset
  prints 1 'is in use' aie reset --device pci:00:04.0
  crash
  passes client recover
done

if [ -f /lib/libhsa-runtime64.so.1 ]; then
  prints 1 'reload that driver' aie info --device hsa
  passes rmmod amdair
  passes insmod /modules/amdair.ko
  use hsa
  hold
  prints 1 'is in use' aie reset
  crash
  use amdair
  passes client recover
fi
# The driver's own faults show only in the kernel's log.
if dmesg | grep -E 'BUG|Oops|Call Trace'; then false; fi
