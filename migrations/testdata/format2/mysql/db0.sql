CREATE TABLE `carts_202504g1` (
  `id` bigint NOT NULL,
  `user_id` bigint DEFAULT NULL,
  PRIMARY KEY (`id`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_0900_ai_ci;
CREATE TABLE `carts_202505g1` (
  `id` bigint NOT NULL,
  `user_id` bigint DEFAULT NULL,
  PRIMARY KEY (`id`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_0900_ai_ci;
CREATE TABLE `items_202504g1` (
  `id` bigint NOT NULL,
  `order_id` bigint DEFAULT NULL,
  PRIMARY KEY (`id`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_0900_ai_ci;
CREATE TABLE `items_202505g1` (
  `id` bigint NOT NULL,
  `order_id` bigint DEFAULT NULL,
  PRIMARY KEY (`id`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_0900_ai_ci;
CREATE TABLE `orders_202504g1` (
  `id` bigint NOT NULL,
  `user_id` bigint DEFAULT NULL,
  `total` int DEFAULT NULL,
  PRIMARY KEY (`id`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_0900_ai_ci;
CREATE TABLE `orders_202505g1` (
  `id` bigint NOT NULL,
  `user_id` bigint DEFAULT NULL,
  `total` int DEFAULT NULL,
  PRIMARY KEY (`id`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_0900_ai_ci;
CREATE TABLE `snowshard_catalog` (
  `id` int NOT NULL,
  `format` int NOT NULL,
  `version` bigint NOT NULL,
  `body` longtext COLLATE utf8mb4_bin NOT NULL,
  PRIMARY KEY (`id`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin;
INSERT INTO snowshard_catalog VALUES ('1', '2', '35', '{"databases":[{"gave":[0],"name":"db0","shards":[]},{"gave":[1,9],"name":"db1","shards":[]},{"name":"db2","shards":[2]},{"name":"db3","shards":[3]},{"name":"db4","shards":[1]},{"name":"db5","shards":[9]},{"name":"db6","shards":[0]}],"dealt":true,"enrolled":true,"features":["no_period","unique_directory","no_id","mutable","generation","split"],"fleet":"BAJRE674354ZJJ67","layout":{"epoch":"2025-01-01T00:00:00Z","sequence_bits":12,"shard_bits":5,"tick_ns":1000000,"time_bits":41,"worker_bits":5},"legacy_below":16908289,"ring":[0,1,9,2,3],"ring_sizes":[4,5],"sizes":[3,7],"tables":[{"first":24303,"generation":1,"id":"id","key":"user_id","key_type":{"default_null":true,"kind":"integer","max":9223372036854775807,"min":-9223372036854775808,"nullable":true},"last":24304,"legacy":"orders_legacyg1","name":"orders","period":"month"},{"first":24303,"generation":1,"id":"id","last":24304,"legacy":"items_legacyg1","name":"items","parent":"order_id","period":"month"},{"first":20193,"generation":1,"id":"id","key":"name","key_type":{"default_null":true,"kind":"folded","max_bytes":80,"max_chars":20,"nullable":true},"last":20194,"name":"visits","period":"day"},{"first":0,"generation":2,"id":"id","indexes":[{"columns":[{"name":"id","type":"bigint"}],"name":"PRIMARY","parts":[{"column":"id","type":"bigint"}]},{"columns":[{"collation":"utf8mb4_0900_ai_ci","name":"email","type":"varchar(40)"}],"directory":"snowshard_unique_users_cb76cc91","name":"email","parts":[{"collation":"utf8mb4_0900_ai_ci","column":"email","type":"varchar(40)","weights":{"ascii":"02090260030c03981c1203990396030503170318038f06160222020d027703941c3d1c3e1c3f1c401c411c421c431c441c451c4602390234061a061b061c0266038e1c471c601c7a1c8f1caa1ce51cf41d181d321d4c1d651d771daa1db91ddd1e0c1e211e331e711e951eb51ee31ef51eff1f0b1f2103190395031a0485020b04821c471c601c7a1c8f1caa1ce51cf41d181d321d4c1d651d771daa1db91ddd1e0c1e211e331e711e951eb51ee31ef51eff1f0b1f21031b061e031c0620","check":1800527389,"space":"0209"}}],"ready":true,"ring":4},{"columns":[{"name":"badge","type":"int"}],"directory":"snowshard_unique_users_741ad3b2","name":"by_badge","parts":[{"column":"badge","type":"int"}],"ready":true,"ring":5}],"last":0,"name":"users","period":"none"},{"first":0,"generation":1,"id":"","key":"user_id","key_type":{"kind":"integer","max":9223372036854775807,"min":-9223372036854775808},"last":0,"name":"wallets","no_id":true,"period":"none","ring_size":4},{"first":0,"generation":1,"id":"","last":0,"name":"tags","no_id":true,"parent":"order_id","period":"none"},{"first":24303,"generation":1,"id":"id","key":"user_id","key_type":{"default_null":true,"kind":"integer","max":9223372036854775807,"min":-9223372036854775808,"nullable":true},"last":24304,"mutable_key":true,"name":"carts","period":"month"}],"trust_ns":200000000,"writable":7}');
CREATE TABLE `snowshard_decisions` (
  `xid` varbinary(64) NOT NULL,
  `committed` tinyint NOT NULL,
  PRIMARY KEY (`xid`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin;
CREATE TABLE `snowshard_gate` (
  `id` int NOT NULL,
  PRIMARY KEY (`id`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin;
CREATE TABLE `snowshard_id_counters` (
  `worker` bigint NOT NULL,
  `shard` bigint NOT NULL,
  `next_position` bigint NOT NULL,
  PRIMARY KEY (`worker`,`shard`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin;
CREATE TABLE `snowshard_id_settings` (
  `id` int NOT NULL,
  `format` int NOT NULL,
  `name` varchar(64) COLLATE utf8mb4_bin NOT NULL,
  `source` varchar(16) COLLATE utf8mb4_bin NOT NULL,
  `layout` varchar(255) COLLATE utf8mb4_bin NOT NULL,
  `epoch` varchar(64) COLLATE utf8mb4_bin NOT NULL,
  `tick_ns` bigint NOT NULL,
  PRIMARY KEY (`id`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin;
INSERT INTO snowshard_id_settings VALUES ('1', '1', '2YMQ7UZTHT5K4AFKQGPDLGIPNC', 'leases', '41/5/5/12, 1ms since 2025-01-01T00:00:00Z', '2025-01-01T00:00:00Z', '1000000');
CREATE TABLE `snowshard_id_workers` (
  `worker` bigint NOT NULL,
  `first_tick` bigint NOT NULL,
  `high_tick` bigint NOT NULL,
  `token` varchar(64) COLLATE utf8mb4_bin NOT NULL,
  `holder` varchar(255) COLLATE utf8mb4_bin NOT NULL,
  `expires_ms` bigint NOT NULL,
  `version` bigint NOT NULL,
  PRIMARY KEY (`worker`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin;
INSERT INTO snowshard_id_workers VALUES ('0', '9028804744', '9028805991', '', 'app:11511', '0', '4');
CREATE TABLE `snowshard_identity` (
  `id` int NOT NULL,
  `fleet` varchar(64) COLLATE utf8mb4_bin NOT NULL,
  `name` varchar(255) COLLATE utf8mb4_bin NOT NULL,
  PRIMARY KEY (`id`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin;
INSERT INTO snowshard_identity VALUES ('1', 'BAJRE674354ZJJ67', 'db0');
CREATE TABLE `snowshard_member` (
  `id` int NOT NULL,
  `version` bigint NOT NULL,
  `retired` tinyint NOT NULL,
  `schema_name` varchar(64) COLLATE utf8mb4_bin NOT NULL,
  PRIMARY KEY (`id`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin;
INSERT INTO snowshard_member VALUES ('1', '34', '0', 'test1');
CREATE TABLE `tags_allg1` (
  `order_id` bigint NOT NULL,
  `tag` varchar(20) NOT NULL,
  PRIMARY KEY (`order_id`,`tag`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_0900_ai_ci;
CREATE TABLE `users_allg2` (
  `id` bigint NOT NULL,
  `email` varchar(40) DEFAULT NULL,
  `badge` int DEFAULT NULL,
  PRIMARY KEY (`id`),
  UNIQUE KEY `email` (`email`),
  UNIQUE KEY `by_badge` (`badge`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_0900_ai_ci;
CREATE TABLE `visits_20250415g1` (
  `id` bigint NOT NULL,
  `name` varchar(20) DEFAULT NULL,
  PRIMARY KEY (`id`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_0900_ai_ci;
CREATE TABLE `visits_20250416g1` (
  `id` bigint NOT NULL,
  `name` varchar(20) DEFAULT NULL,
  PRIMARY KEY (`id`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_0900_ai_ci;
CREATE TABLE `wallets_allg1` (
  `user_id` bigint NOT NULL,
  `balance` int DEFAULT NULL,
  PRIMARY KEY (`user_id`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_0900_ai_ci;
