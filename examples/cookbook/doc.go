// Package cookbook runs the recipes of docs/cookbook.md as tests.
package cookbook
