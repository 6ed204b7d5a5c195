// Package cookbook runs the recipes of docs/guide as tests.
package cookbook
