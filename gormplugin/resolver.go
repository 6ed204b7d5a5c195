package gormplugin

import (
	"runtime"
	"strings"
)

// openedByResolver reports whether dbresolver is opening one of its sources or replicas. It does so with a copy
// of the gorm.DB's config, so GORM installs every plugin again, on a DB of which only the pool is kept.
func openedByResolver() bool {
	var callers [16]uintptr
	frames := runtime.CallersFrames(callers[:runtime.Callers(2, callers[:])])
	for more := true; more; {
		var frame runtime.Frame
		if frame, more = frames.Next(); strings.HasPrefix(frame.Function, "gorm.io/plugin/dbresolver.") {
			return true
		}
	}
	return false
}
