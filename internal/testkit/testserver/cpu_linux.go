package testserver

import (
	"os"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

// CPUTime is how long the server's threads have run.
func (p *process) CPUTime(tb testing.TB) time.Duration { return cpuTime(tb, p.cmd.Process.Pid) }

// OwnCPUTime is CPUTime for this process.
func OwnCPUTime(tb testing.TB) time.Duration { return cpuTime(tb, os.Getpid()) }

// cpuTime reads the clock that clock_getcpuclockid(3) gives. It is the sum of /proc/PID/task/*/schedstat, with the threads that have ended.
func cpuTime(tb testing.TB, pid int) time.Duration {
	const scheduled = 2
	var ran unix.Timespec
	check(tb, unix.ClockGettime(int32(^pid<<3|scheduled), &ran))
	return time.Duration(ran.Nano())
}
