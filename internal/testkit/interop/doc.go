// Package interop tests Snowshard under other ORMs and migrators. It is a module
// of its own, so that programs which use Snowshard do not inherit them.
package interop
