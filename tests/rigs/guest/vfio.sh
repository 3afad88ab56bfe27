first=0000:00:04.0
second=0000:00:05.0

use vfio:$first
prints 1 'bound to no driver' aie info
prints 1 'fix:' aie doctor
# Do as the doctor says. The modules are in already.
eval "$(sed -n 's/.*as root: modprobe vfio-pci; //p' /tmp/output)"
prints 0 vfio:$first aie list

prints 1 'Permission denied' su user -c 'aie doctor'
eval "$(sed -n 's/.*as root: chown YOUR_NAME/chown user/p' /tmp/output)"
passes su user -c 'ulimit -l 0; aie doctor'
passes su user -c 'ulimit -l 0; aie selftest --hang --no-probes'

hold
prints 1 'is in use' aie reset
prints 1 'is in use' aie reset --device pci:$first
crash
passes client recover

use pci:$second
prints 1 "use vfio:$second" su user -c 'aie doctor'
passes aie selftest --hang --no-probes
hold
prints 1 'is in use' aie reset
crash
passes client recover

passes client dma-buf

passes client together vfio:$first pci:$second
prints 1 'not a VCK5000' aie info --device vfio:00:00.0
use ''
prints 0 $second aie doctor
