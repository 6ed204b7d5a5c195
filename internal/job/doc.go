// Package job has what all long work on a fleet shares.
//
// A job, such as a prune or a split, runs under the fleet's [Lock]. It first stores its intent in the catalog, and
// clears that last, so [Pending] can tell what has stopped halfway and which command finishes it. Each step can be
// run again. It reads large tables with [Scan], and a [Meter] reports its progress and keeps it to a rate.
package job
