// Package gormplugin gives GORM models Snowflake IDs, and on a cluster lets
// GORM create and migrate sharded tables by their logical names.
//
// A struct tag names the fields:
//
//	snowflake:"pk"      the primary key; filled when it is zero
//	snowflake:"key"     its hash chooses the shard of a new row
//	snowflake:"parent"  holds another row's ID, whose shard a new row takes
//
// After pk may follow, separated by commas:
//
//	period=day, period=month or period=year   the span of one physical table
//	unsharded     fill the ID, but keep one table in the home database
//	localunique   let unique indexes hold within one physical table only, not over all of them
//
// The plugin takes part in Create and in the Migrator, and orders what Preload
// reads. The cluster's driver routes every statement.
package gormplugin
