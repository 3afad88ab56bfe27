. /etc/npu
mkdir /stage /xrt
mount -t 9p -o trans=virtio,msize=524288 work /stage
mount -t 9p -o trans=virtio,msize=524288,cache=loose,ro xrt /xrt
cd /stage
watchdog=/sys/module/amdxdna/parameters/tdr_timeout_ms

# The model is far slower than silicon, so a driver with a short watchdog gets a longer one for now.
if [ -e $watchdog ]; then
  rmmod amdxdna
  insmod /modules/amdxdna.ko tdr_timeout_ms=60000
fi
chmod 666 /dev/accel/accel0

use xdna
prints 0 xdna aie list
prints 0 $chip aie info
passes su user -c 'ulimit -l 64; aie doctor'
passes su user -c 'aie selftest --no-probes'

for design in /stage/corpus/*; do
  [ -d "$design" ] || continue
  (set -f && cd "$design" && passes aie run $(cat arguments))
done

passes matmul
# A child process runs between the jobs, which makes 6.18 drop the contexts of an unwary host.
prints 0 'the total was kept' client total true

# The vendor's own host, on the same driver and model.
prints 0 passed /xrt/run python3 host.py $xrt_name

# The shared folders do not survive a suspend.
cd /
umount /stage /xrt

# No alarm wakes this guest, so the test mode does: it resumes a second after the devices stop.
echo devices >/sys/power/pm_test
echo 1 >/sys/module/suspend/parameters/pm_test_delay
prints 0 'the total was lost' client total 'echo freeze >/sys/power/state'

# The driver as users have it: its own watchdog, and a stop after five idle seconds.
rmmod amdxdna
prints 1 amdxdna aie info
insmod /modules/amdxdna.ko
prints 0 'the total was kept' client total 'sleep 7'
prints 0 watchdog client hang

dmesg >/tmp/log
if grep -E 'BUG:|WARNING:|Oops' /tmp/log; then false; fi
