#!/bin/busybox sh
# The guest's first process: it sets the system up, then runs /checks until one of them fails.
/bin/busybox --install -s /bin
export PATH=/bin
mkdir -p /dev /proc /sys /tmp /etc
mount -t devtmpfs none /dev
mount -t proc none /proc
mount -t sysfs none /sys
echo 'user:x:1000:1000::/tmp:/bin/sh' >/etc/passwd
chmod 1777 /tmp

# Runs a command that must succeed.
passes() {
  echo "\$ $*"
  "$@"
}

# Runs a command that must end with status $1 and print the words $2.
prints() {
  local expected=$1 words=$2 status=0
  shift 2
  echo "\$ $*"
  "$@" >/tmp/output 2>&1 || status=$?
  cat /tmp/output
  [ "$status" = "$expected" ] && grep -qF -- "$words" /tmp/output && return
  echo "expected status $expected and \"$words\", but the status was $status"
  return 1
}

# Starts a process that holds $AIE_DEVICE with a transfer that cannot end. `crash` kills it.
hold() {
  echo '$ client hold &'
  rm -f /tmp/held && mkfifo /tmp/held
  client hold >/tmp/held &
  holder=$!
  grep -qm1 holding /tmp/held
}

crash() {
  kill -9 "$holder"
  wait "$holder" || true
}

# Says which device the commands that follow use.
use() {
  echo "\$ export AIE_DEVICE=$1"
  export AIE_DEVICE=$1
}

# Through a pipe, so that nothing draws a progress bar.
{
  (
    set -e
    for module in $(cat /modules/order); do insmod "$module"; done
    . /checks
  )
  echo "checks ended with status $?"
} 2>&1 | cat
sleep 5
