CREATE TABLE snowshard_catalog (id INT NOT NULL PRIMARY KEY, format INT NOT NULL, version BIGINT NOT NULL, body LONGTEXT NOT NULL);
INSERT INTO snowshard_catalog VALUES ('1', '2', '10', '{"databases":[{"name":"db0","shards":[0]},{"name":"db1","shards":[1]},{"name":"db2","shards":[2]},{"name":"db3","shards":[3]}],"enrolled":true,"fleet":"5N7TRSHIWZ7PA6WZ","layout":{"epoch":"2025-01-01T00:00:00Z","sequence_bits":12,"shard_bits":5,"tick_ns":1000000,"time_bits":41,"worker_bits":5},"legacy_below":2016777216,"ring":[0,1,2,3],"ring_sizes":[3,4],"sizes":[3,4],"tables":[{"first":24303,"id":"id","key":"user_id","key_type":{"default_null":true,"kind":"integer","max":9223372036854775807,"min":-9223372036854775808,"nullable":true},"last":24304,"legacy":"orders_legacy","name":"orders","period":"month"},{"first":24303,"id":"id","last":24304,"legacy":"items_legacy","name":"items","parent":"order_id","period":"month"},{"first":20193,"id":"id","key":"name","key_type":{"default_null":true,"kind":"bytes","nullable":true},"last":20194,"name":"visits","period":"day"}],"trust_ns":200000000,"writable":4}');
CREATE TABLE snowshard_id_counters (worker BIGINT NOT NULL, shard BIGINT NOT NULL, next_position BIGINT NOT NULL,
		PRIMARY KEY (worker, shard));
CREATE TABLE snowshard_id_settings (id INT NOT NULL PRIMARY KEY, format INT NOT NULL, name VARCHAR(64) NOT NULL,
		source VARCHAR(16) NOT NULL, layout VARCHAR(255) NOT NULL, epoch VARCHAR(64) NOT NULL, tick_ns BIGINT NOT NULL);
INSERT INTO snowshard_id_settings VALUES ('1', '1', '6WGNSFDNK2UQHSAPD6N7XXXDWF', 'leases', '41/5/5/12, 1ms since 2025-01-01T00:00:00Z', '2025-01-01T00:00:00Z', '1000000');
CREATE TABLE snowshard_id_workers (worker BIGINT NOT NULL PRIMARY KEY, first_tick BIGINT NOT NULL, high_tick BIGINT NOT NULL,
		token VARCHAR(64) NOT NULL, holder VARCHAR(255) NOT NULL, expires_ms BIGINT NOT NULL, version BIGINT NOT NULL);
INSERT INTO snowshard_id_workers VALUES ('0', '9028800083', '9028800366', '', 'app:12302', '0', '4');
