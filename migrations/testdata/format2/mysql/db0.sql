CREATE TABLE `items_202504` (
  `id` bigint NOT NULL,
  `order_id` bigint DEFAULT NULL,
  PRIMARY KEY (`id`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_0900_ai_ci;
INSERT INTO items_202504 VALUES ('37869548984074240', '37869548975685632');
INSERT INTO items_202504 VALUES ('37869551001534464', '37869550988951552');
CREATE TABLE `items_202505` (
  `id` bigint NOT NULL,
  `order_id` bigint DEFAULT NULL,
  PRIMARY KEY (`id`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_0900_ai_ci;
CREATE TABLE `items_legacy` (
  `id` int NOT NULL AUTO_INCREMENT,
  `order_id` int DEFAULT NULL,
  PRIMARY KEY (`id`)
) ENGINE=InnoDB AUTO_INCREMENT=262146 DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_0900_ai_ci;
INSERT INTO items_legacy VALUES ('1', '131073');
INSERT INTO items_legacy VALUES ('262145', '2000000000');
CREATE TABLE `orders_202504` (
  `id` bigint NOT NULL,
  `user_id` bigint DEFAULT NULL,
  `total` int DEFAULT NULL,
  PRIMARY KEY (`id`),
  KEY `by_user` (`user_id`),
  CONSTRAINT `positive_202504` CHECK ((`total` > 0))
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_0900_ai_ci;
INSERT INTO orders_202504 VALUES ('37869548975685632', '3', '1');
INSERT INTO orders_202504 VALUES ('37869550988951552', '3', '1');
CREATE TABLE `orders_202505` (
  `id` bigint NOT NULL,
  `user_id` bigint DEFAULT NULL,
  `total` int DEFAULT NULL,
  PRIMARY KEY (`id`),
  KEY `by_user` (`user_id`),
  CONSTRAINT `positive_202505` CHECK ((`total` > 0))
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_0900_ai_ci;
CREATE TABLE `orders_legacy` (
  `id` int NOT NULL AUTO_INCREMENT,
  `user_id` bigint DEFAULT NULL,
  `total` int DEFAULT NULL,
  PRIMARY KEY (`id`),
  KEY `by_user` (`user_id`),
  CONSTRAINT `positive` CHECK ((`total` > 0))
) /*!50100 TABLESPACE `innodb_system` */ ENGINE=InnoDB AUTO_INCREMENT=2000000001 DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_0900_ai_ci;
INSERT INTO orders_legacy VALUES ('1', '1', '10');
INSERT INTO orders_legacy VALUES ('2', '2', '20');
INSERT INTO orders_legacy VALUES ('131073', '3', '30');
INSERT INTO orders_legacy VALUES ('2000000000', '3', '40');
CREATE TABLE `snowshard_catalog` (
  `id` int NOT NULL,
  `format` int NOT NULL,
  `version` bigint NOT NULL,
  `body` longtext COLLATE utf8mb4_bin NOT NULL,
  PRIMARY KEY (`id`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin;
INSERT INTO snowshard_catalog VALUES ('1', '2', '10', '{"databases":[{"name":"db0","shards":[0]},{"name":"db1","shards":[1]},{"name":"db2","shards":[2]},{"name":"db3","shards":[3]}],"enrolled":true,"fleet":"PWI3D3XNPGCQ4E7Y","layout":{"epoch":"2025-01-01T00:00:00Z","sequence_bits":12,"shard_bits":5,"tick_ns":1000000,"time_bits":41,"worker_bits":5},"legacy_below":2016777216,"ring":[0,1,2,3],"ring_sizes":[3,4],"sizes":[3,4],"tables":[{"first":24303,"id":"id","key":"user_id","key_type":{"default_null":true,"kind":"integer","max":9223372036854775807,"min":-9223372036854775808,"nullable":true},"last":24304,"legacy":"orders_legacy","name":"orders","period":"month"},{"first":24303,"id":"id","last":24304,"legacy":"items_legacy","name":"items","parent":"order_id","period":"month"},{"first":20193,"id":"id","key":"name","key_type":{"default_null":true,"kind":"folded","max_bytes":80,"max_chars":20,"nullable":true},"last":20194,"name":"visits","period":"day"}],"trust_ns":200000000,"writable":4}');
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
INSERT INTO snowshard_id_settings VALUES ('1', '1', 'UH3HXZBTHY3JDZU2X3WN4LR6IF', 'leases', '41/5/5/12, 1ms since 2025-01-01T00:00:00Z', '2025-01-01T00:00:00Z', '1000000');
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
INSERT INTO snowshard_id_workers VALUES ('0', '9028804073', '9028804548', '', 'app:12302', '0', '4');
CREATE TABLE `snowshard_identity` (
  `id` int NOT NULL,
  `fleet` varchar(64) COLLATE utf8mb4_bin NOT NULL,
  `name` varchar(255) COLLATE utf8mb4_bin NOT NULL,
  PRIMARY KEY (`id`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin;
INSERT INTO snowshard_identity VALUES ('1', 'PWI3D3XNPGCQ4E7Y', 'db0');
CREATE TABLE `snowshard_member` (
  `id` int NOT NULL,
  `version` bigint NOT NULL,
  `retired` tinyint NOT NULL,
  `schema_name` varchar(64) COLLATE utf8mb4_bin NOT NULL,
  PRIMARY KEY (`id`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin;
INSERT INTO snowshard_member VALUES ('1', '8', '0', 'test1');
CREATE TABLE `visits_20250415` (
  `id` bigint NOT NULL,
  `name` varchar(20) DEFAULT NULL,
  PRIMARY KEY (`id`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_0900_ai_ci;
INSERT INTO visits_20250415 VALUES ('37869549021822976', 'Barbara');
INSERT INTO visits_20250415 VALUES ('37869549034405888', 'Tony');
INSERT INTO visits_20250415 VALUES ('37869551018311680', 'Barbara');
INSERT INTO visits_20250415 VALUES ('37869551030894592', 'Tony');
CREATE TABLE `visits_20250416` (
  `id` bigint NOT NULL,
  `name` varchar(20) DEFAULT NULL,
  PRIMARY KEY (`id`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_0900_ai_ci;
