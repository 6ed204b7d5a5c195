CREATE TABLE `articles_202504g5` (
  `id` bigint NOT NULL,
  `author` bigint DEFAULT NULL,
  `title` varchar(9) DEFAULT NULL,
  `slug` varchar(20) DEFAULT NULL,
  `language` char(2) DEFAULT NULL,
  PRIMARY KEY (`id`),
  KEY `language` (`language`),
  KEY `by_slug` (`slug`) COMMENT 'global'
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_0900_ai_ci;
CREATE TABLE `articles_202505g5` (
  `id` bigint NOT NULL,
  `author` bigint DEFAULT NULL,
  `title` varchar(9) DEFAULT NULL,
  `slug` varchar(20) DEFAULT NULL,
  `language` char(2) DEFAULT NULL,
  PRIMARY KEY (`id`),
  KEY `language` (`language`),
  KEY `by_slug` (`slug`) COMMENT 'global'
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_0900_ai_ci;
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
CREATE ALGORITHM=UNDEFINED DEFINER=`root`@`localhost` SQL SECURITY INVOKER VIEW `items` AS select 1 AS `sharded_by_snowshard` from DUAL  where (0 <> (select 0 union select exp((999 + length('this table is sharded: open it through Snowshard'))) limit 1,1));
CREATE TABLE `items_202504g4` (
  `id` bigint NOT NULL,
  `order_id` bigint DEFAULT NULL,
  PRIMARY KEY (`id`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_0900_ai_ci;
CREATE TABLE `items_202505g4` (
  `id` bigint NOT NULL,
  `order_id` bigint DEFAULT NULL,
  PRIMARY KEY (`id`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_0900_ai_ci;
CREATE TABLE `languages` (
  `code` char(2) NOT NULL,
  `name` varchar(20) DEFAULT NULL,
  PRIMARY KEY (`code`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_0900_ai_ci;
INSERT INTO languages VALUES ('en', 'English'), ('nl', 'Dutch');
CREATE TABLE `memos` (
  `id` bigint NOT NULL AUTO_INCREMENT,
  `text` varchar(20) DEFAULT NULL,
  PRIMARY KEY (`id`)
) /*!50100 TABLESPACE `innodb_system` */ ENGINE=InnoDB AUTO_INCREMENT=37884756750237696 DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_0900_ai_ci;
INSERT INTO memos VALUES ('1', 'seed'), ('37869637840666624', 'new');
CREATE ALGORITHM=UNDEFINED DEFINER=`root`@`localhost` SQL SECURITY INVOKER VIEW `orders` AS select 1 AS `sharded_by_snowshard` from DUAL  where (0 <> (select 0 union select exp((999 + length('this table is sharded: open it through Snowshard'))) limit 1,1));
CREATE TABLE `orders_202504g4` (
  `id` bigint NOT NULL,
  `user_id` bigint DEFAULT NULL,
  `total` int DEFAULT NULL,
  PRIMARY KEY (`id`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_0900_ai_ci;
CREATE TABLE `orders_202505g4` (
  `id` bigint NOT NULL,
  `user_id` bigint DEFAULT NULL,
  `total` int DEFAULT NULL,
  PRIMARY KEY (`id`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_0900_ai_ci;
CREATE TABLE `replies_202504g1` (
  `id` bigint NOT NULL,
  `post_id` bigint DEFAULT NULL,
  PRIMARY KEY (`id`),
  KEY `post_id` (`post_id`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_0900_ai_ci;
CREATE TABLE `replies_202505g1` (
  `id` bigint NOT NULL,
  `post_id` bigint DEFAULT NULL,
  PRIMARY KEY (`id`),
  KEY `post_id` (`post_id`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_0900_ai_ci;
CREATE ALGORITHM=UNDEFINED DEFINER=`root`@`localhost` SQL SECURITY INVOKER VIEW `reply_counts` AS select `_columns`.`post_id` AS `post_id`,`_columns`.`n` AS `n` from ((select 1 AS `sharded_by_snowshard` from DUAL  where (0 <> (select 0 union select exp((999 + length('this table is sharded: open it through Snowshard'))) limit 1,1))) `_fails` straight_join json_table('[]', '$[*]' columns (`post_id` bigint path '$', `n` bigint path '$')) `_columns`) limit 1;
CREATE TABLE `snowshard_catalog` (
  `id` int NOT NULL,
  `format` int NOT NULL,
  `version` bigint NOT NULL,
  `body` longtext COLLATE utf8mb4_bin NOT NULL,
  PRIMARY KEY (`id`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin;
INSERT INTO snowshard_catalog VALUES ('1', '2', '123', '{"databases":[{"gave":[0],"name":"db0","shards":[]},{"gave":[1,9],"name":"db1","shards":[]},{"name":"db2","shards":[2]},{"name":"db3","shards":[3]},{"name":"db4","shards":[1]},{"name":"db5","shards":[9]},{"name":"db6","shards":[0]}],"dealt":true,"dropped":[{"altering":{"leftovers":["snowshard_changes_c01e4c4d_82"]},"first":24303,"generation":2,"gone":true,"id":"id","last":24304,"name":"memos","old":{"has_ids":true,"ids":{"below":4294967296,"ring":5}},"period":"auto","rebuilt":91,"unsharded":true}],"enrolled":true,"features":["auto_period","no_period","unique_directory","no_id","mutable","generation","old_ids","reference","global_index","rename","split"],"fleet":"Y6ZAPPHWHQMNVT3F","foreign_keys":[{"columns":["language"],"index":"PRIMARY","name":"articles_ibfk_1","parent":"languages","references":["code"],"table":"posts"},{"columns":["post_id"],"index":"PRIMARY","name":"replies_ibfk_1","on_delete":"CASCADE","parent":"posts","references":["id"],"table":"replies"}],"layout":{"epoch":"2025-01-01T00:00:00Z","sequence_bits":12,"shard_bits":5,"tick_ns":1000000,"time_bits":41,"worker_bits":5},"legacy_below":16908289,"locators":true,"references":[{"announced":true,"carried":7,"epoch":112,"filled":7,"made":7,"name":"languages"}],"renamed":{"articles":1},"ring":[0,1,9,2,3],"ring_sizes":[4,5],"sizes":[3,7],"tables":[{"adopted_at":"2025-04-15T12:00:01.578Z","first":24303,"generation":4,"id":"id","key":"user_id","key_type":{"default_null":true,"kind":"integer","max":9223372036854775807,"min":-9223372036854775808,"nullable":true},"last":24304,"legacy":"orders_legacyg4","name":"orders","old":{"has_ids":true,"ids":{"below":4294967296,"locator":1512662675981227,"ring":5}},"period":"auto","rebuilt":39},{"adopted_at":"2025-04-15T12:00:01.578Z","first":24303,"generation":4,"id":"id","last":24304,"legacy":"items_legacyg4","name":"items","old":{"has_ids":true,"has_parents":true,"ids":{"below":4294967296,"locator":1537448661827614,"ring":5,"until":37869612435505152},"parents":{"below":4294967296,"locator":1512662675981227,"ring":5}},"parent":"order_id","period":"auto","rebuilt":39},{"first":20193,"generation":1,"id":"id","key":"name","key_type":{"default_null":true,"kind":"folded","max_bytes":80,"max_chars":20,"nullable":true},"last":20194,"name":"visits","old":{"ids":{"below":4294967296,"locator":2784517728082932,"ring":4}},"period":"day"},{"first":0,"generation":4,"id":"id","indexes":[{"columns":[{"name":"id","type":"bigint"}],"name":"PRIMARY","parts":[{"column":"id","type":"bigint"}]},{"columns":[{"collation":"utf8mb4_0900_ai_ci","name":"email","type":"varchar(40)"}],"directory":"snowshard_unique_users_95fa6423","name":"email","parts":[{"collation":"utf8mb4_0900_ai_ci","column":"email","type":"varchar(40)","weights":{"ascii":"02090260030c03981c1203990396030503170318038f06160222020d027703941c3d1c3e1c3f1c401c411c421c431c441c451c4602390234061a061b061c0266038e1c471c601c7a1c8f1caa1ce51cf41d181d321d4c1d651d771daa1db91ddd1e0c1e211e331e711e951eb51ee31ef51eff1f0b1f2103190395031a0485020b04821c471c601c7a1c8f1caa1ce51cf41d181d321d4c1d651d771daa1db91ddd1e0c1e211e331e711e951eb51ee31ef51eff1f0b1f21031b061e031c0620","check":1800527389,"space":"0209"}}],"ready":true,"ring":4},{"columns":[{"name":"badge","type":"int"}],"directory":"snowshard_unique_users_bb9c9b93","name":"by_badge","parts":[{"column":"badge","type":"int"}],"ready":true,"ring":5}],"last":0,"name":"users","no_small_ids":true,"old":{"ids":{"below":4294967296,"ring":4}},"period":"none","rebuilt":18},{"first":0,"generation":1,"id":"","key":"user_id","key_type":{"kind":"integer","max":9223372036854775807,"min":-9223372036854775808},"last":0,"name":"wallets","no_id":true,"period":"none","ring_size":4},{"first":0,"generation":4,"id":"","last":0,"name":"tags","no_id":true,"old":{"has_parents":true,"parents":{"below":4294967296,"locator":1512662675981227,"ring":5}},"parent":"order_id","period":"none","rebuilt":39},{"first":24303,"generation":1,"id":"id","key":"user_id","key_type":{"default_null":true,"kind":"integer","max":9223372036854775807,"min":-9223372036854775808,"nullable":true},"last":24304,"mutable_key":true,"name":"carts","old":{"ids":{"below":4294967296,"locator":8462650407782451,"ring":4}},"period":"auto"},{"first":24303,"generation":5,"id":"id","indexes":[{"columns":[{"name":"id","type":"bigint"}],"name":"PRIMARY","parts":[{"column":"id","type":"bigint"}]},{"columns":[{"collation":"utf8mb4_0900_ai_ci","name":"slug","type":"varchar(20)"}],"directory":"snowshard_global_articles_5d6eddfd","name":"by_slug","non_unique":true,"parts":[{"collation":"utf8mb4_0900_ai_ci","column":"slug","type":"varchar(20)","weights":{"ascii":"02090260030c03981c1203990396030503170318038f06160222020d027703941c3d1c3e1c3f1c401c411c421c431c441c451c4602390234061a061b061c0266038e1c471c601c7a1c8f1caa1ce51cf41d181d321d4c1d651d771daa1db91ddd1e0c1e211e331e711e951eb51ee31ef51eff1f0b1f2103190395031a0485020b04821c471c601c7a1c8f1caa1ce51cf41d181d321d4c1d651d771daa1db91ddd1e0c1e211e331e711e951eb51ee31ef51eff1f0b1f21031b061e031c0620","check":1800527389,"space":"0209"}}],"ready":true,"ring":5}],"key":"author","key_type":{"default_null":true,"kind":"integer","max":9223372036854775807,"min":-9223372036854775808,"nullable":true},"last":24304,"name":"posts","old":{"has_ids":true,"ids":{"below":4294967296,"locator":8783621516946487,"ring":5}},"period":"auto","rebuilt":69,"stem":"articles"},{"first":24303,"generation":1,"id":"id","last":24304,"name":"replies","old":{"has_ids":true,"has_parents":true,"ids":{"below":4294967296,"locator":2604652245457881,"ring":5},"parents":{"below":4294967296,"locator":8783621516946487,"ring":5}},"parent":"post_id","period":"auto"}],"trust_ns":500000000,"views":[{"name":"reply_counts","query":"SELECT post_id, COUNT(*) AS n FROM replies GROUP BY post_id"}],"writable":7}');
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
INSERT INTO snowshard_id_settings VALUES ('1', '1', 'USP7BSRBG4TJMUJ2CYU23RLF7Y', 'leases', '41/5/5/12, 1ms since 2025-01-01T00:00:00Z', '2025-01-01T00:00:00Z', '1000000');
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
INSERT INTO snowshard_id_workers VALUES ('-1', '90000', '-1', 'cf77ff5f0c49c1efa9177ba809effdd7', '', '0', '1'), ('0', '9028805556', '9028825245', '', 'app:25285', '0', '6');
CREATE TABLE `snowshard_identity` (
  `id` int NOT NULL,
  `fleet` varchar(64) COLLATE utf8mb4_bin NOT NULL,
  `name` varchar(255) COLLATE utf8mb4_bin NOT NULL,
  PRIMARY KEY (`id`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin;
INSERT INTO snowshard_identity VALUES ('1', 'Y6ZAPPHWHQMNVT3F', 'db0');
CREATE TABLE `snowshard_member` (
  `id` int NOT NULL,
  `version` bigint NOT NULL,
  `retired` tinyint NOT NULL,
  `schema_name` varchar(64) COLLATE utf8mb4_bin NOT NULL,
  PRIMARY KEY (`id`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin;
INSERT INTO snowshard_member VALUES ('1', '122', '0', 'test1'), ('2', '1798759098', '0', '');
CREATE TABLE `snowshard_rebuilt` (
  `attempt` bigint NOT NULL,
  PRIMARY KEY (`attempt`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin;
INSERT INTO snowshard_rebuilt VALUES ('18'), ('39'), ('69'), ('91');
CREATE TABLE `snowshard_references` (
  `name` varchar(64) COLLATE utf8mb4_bin NOT NULL,
  `epoch` bigint NOT NULL,
  PRIMARY KEY (`name`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin;
INSERT INTO snowshard_references VALUES ('languages', '112');
CREATE TABLE `snowshard_tokens` (
  `logical` bigint NOT NULL,
  `peer` int NOT NULL,
  `slot` bigint NOT NULL,
  `token` bigint NOT NULL,
  PRIMARY KEY (`logical`,`peer`,`slot`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin;
INSERT INTO snowshard_tokens VALUES ('0', '1', '1', '7156233866068785019'), ('0', '2', '1', '2764995061184615617'), ('0', '3', '1', '5111565296753194340'), ('6313938187554135103', '1', '1', '5181900832975361979'), ('6313938187554135103', '2', '1', '3504288875801650829'), ('6313938187554135103', '3', '1', '7227149897660685180'), ('6334970510632478235', '1', '1', '8743905790078221038'), ('8946094143128430527', '1', '1', '6699462691382196131'), ('8946094143128430527', '3', '1', '9186384848052156339');
CREATE TABLE `tags_allg4` (
  `order_id` bigint NOT NULL,
  `tag` varchar(20) NOT NULL,
  PRIMARY KEY (`order_id`,`tag`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_0900_ai_ci;
CREATE TABLE `users_allg4` (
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
