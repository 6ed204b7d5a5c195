// Package speed holds the benchmarks of a whole cluster beside plain GORM.
// docs/performance.md has their method and figures.
package speed
