// Package speed holds the benchmarks of a whole cluster beside plain GORM.
// docs/internals/performance.md has their method and figures.
package speed
