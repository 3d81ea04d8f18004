#!/bin/bash
# launch.sh LAYOUT RANKS [MPIRUN'S OPTIONS] PROGRAM...: Open MPI's mpirun, with the ranks laid out as
#   node        all on this machine
#   hosts       on two hosts that are both this machine, joined by TCP on the loopback interface
#   namespaces  in two network namespaces joined by a veth pair
# MPI takes the two hosts for two nodes, so no memory is shared between them. It exits with 77,
# for a skipped test, if the machine has another MPI or does not allow the namespaces.
set -eu
layout=$1
self=$(realpath "$0")

case $layout in
agent) # mpirun calls this in place of ssh: agent HOST COMMAND...
  shift 2
  export TMPDIR=$TMPDIR/second
  mkdir -p "$TMPDIR"
  # The hosts may have one name, so their files need folders of their own.
  export OMPI_MCA_btl_vader_backing_directory=$TMPDIR OMPI_MCA_osc_sm_backing_directory=$TMPDIR
  export OMPI_MCA_osc_rdma_backing_directory=$TMPDIR
  [ -n "${IN_NAMESPACES:-}" ] || exec sh -c "$*"
  exec nsenter --net=/run/netns/second unshare --uts sh -c "hostname second; $*"
  ;;
namespaces) # Only these processes can see them, so they go when the processes do.
  private=(unshare --net --mount)
  [ "$(id -u)" = 0 ] || private+=(--map-root-user)
  if ! "${private[@]}" "$self" inside; then
    echo "skipped: this machine does not allow network namespaces"
    exit 77
  fi
  shift
  exec "${private[@]}" "$self" inside "$@"
  ;;
inside)
  PATH=$PATH:/usr/sbin:/sbin
  mount -t tmpfs tmpfs /run
  ip netns add second
  ip link add wire type veth peer name wire netns second
  for end in "ip 1" "ip -n second 2"; do
    ${end% *} address add "192.0.2.${end##* }/24" dev wire
    ${end% *} link set wire up
    ${end% *} link set lo up
  done
  [ $# -gt 1 ] || exit 0
  export IN_NAMESPACES=1
  interface=wire hosts=(192.0.2.1 192.0.2.2)
  ;;
hosts) interface=lo hosts=(127.0.0.1 127.0.0.2) ;;
node) interface=lo hosts=() ;;
esac

mpirun=${MPIEXEC:-mpirun}
if ! "$mpirun" --version 2>&1 | grep -qE '\((Open MPI|OpenRTE)\) 4\.'; then
  echo "skipped: $mpirun is not Open MPI 4, whose options these tests use"
  exit 77
fi

ranks=$2
shift 2
TMPDIR=$(mktemp -d)
trap 'rm -rf "$TMPDIR"' EXIT
export TMPDIR
# A search for the machine's devices would take half of a short test's time.
export HWLOC_PLUGINS_PATH=$TMPDIR/none HWLOC_COMPONENTS=-linuxio,-x86
# MPI is not built for the sanitizers: it keeps memory to the end, and TSan cannot see its locks.
export ASAN_OPTIONS=${ASAN_OPTIONS:-}:detect_leaks=0
export TSAN_OPTIONS=${TSAN_OPTIONS:-}:ignore_noninstrumented_modules=1:detect_deadlocks=0

# Naming the transports spares each process a slow search for faster networks.
options=(-n "$ranks" --allow-run-as-root --oversubscribe --bind-to none --timeout 240
  --mca pml ob1 --mca btl "self,vader,tcp"
  --mca mpi_yield_when_idle 1 --mca odls_base_sigkill_timeout 0 --mca opal_if_do_not_resolve 1
  --mca oob_tcp_if_include "$interface" --mca btl_tcp_if_include "$interface")
if [ ${#hosts[@]} -gt 0 ]; then
  ln -s "$self" "$TMPDIR/launch" # mpirun would split a path with a space in it
  options+=(--host "${hosts[0]}:$(((ranks + 1) / 2)),${hosts[1]}:$((ranks / 2))"
    --mca plm_rsh_agent "$TMPDIR/launch agent" --mca rtc_hwloc_vmhole none --leave-session-attached)
fi
"$mpirun" "${options[@]}" "$@"
