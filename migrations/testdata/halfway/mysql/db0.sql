CREATE TABLE `converted_202503` (
  `id` bigint NOT NULL,
  `email` varchar(40) CHARACTER SET utf8mb4 COLLATE utf8mb4_general_ci DEFAULT NULL,
  `paid` int DEFAULT NULL,
  `amount` tinyint DEFAULT NULL,
  PRIMARY KEY (`id`),
  UNIQUE KEY `email` (`email`)
) /*!50100 TABLESPACE `innodb_system` */ ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_0900_ai_ci;
INSERT INTO converted_202503 VALUES ('26635508121600000', 'user0', '0', '1');
CREATE TABLE `converted_202504` (
  `id` bigint NOT NULL,
  `email` varchar(40) CHARACTER SET utf8mb4 COLLATE utf8mb4_general_ci DEFAULT NULL,
  `paid` int DEFAULT NULL,
  `amount` tinyint DEFAULT NULL,
  PRIMARY KEY (`id`),
  UNIQUE KEY `email` (`email`)
) /*!50100 TABLESPACE `innodb_system` */ ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_0900_ai_ci;
INSERT INTO converted_202504 VALUES ('37869531955200000', 'user2', '2', '1');
CREATE TABLE `converted_202505` (
  `id` bigint NOT NULL,
  `email` varchar(40) CHARACTER SET utf8mb4 COLLATE utf8mb4_bin DEFAULT NULL,
  `paid` int DEFAULT NULL,
  `amount` int DEFAULT NULL,
  PRIMARY KEY (`id`),
  UNIQUE KEY `email` (`email`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_0900_ai_ci;
CREATE TABLE `extended_202503` (
  `id` bigint NOT NULL,
  `email` varchar(40) CHARACTER SET utf8mb4 COLLATE utf8mb4_bin DEFAULT NULL,
  `paid` int DEFAULT NULL,
  `amount` int DEFAULT NULL,
  `note` int DEFAULT '7',
  PRIMARY KEY (`id`),
  UNIQUE KEY `email` (`email`)
) /*!50100 TABLESPACE `innodb_system` */ ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_0900_ai_ci;
INSERT INTO extended_202503 VALUES ('26635508121600000', 'user0', '0', '1', '7');
CREATE TABLE `extended_202504` (
  `id` bigint NOT NULL,
  `email` varchar(40) CHARACTER SET utf8mb4 COLLATE utf8mb4_bin DEFAULT NULL,
  `paid` int DEFAULT NULL,
  `amount` int DEFAULT NULL,
  `note` int DEFAULT '7',
  PRIMARY KEY (`id`),
  UNIQUE KEY `email` (`email`)
) /*!50100 TABLESPACE `innodb_system` */ ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_0900_ai_ci;
INSERT INTO extended_202504 VALUES ('37869531955200000', 'user2', '2', '1', '7');
CREATE TABLE `extended_202505` (
  `id` bigint NOT NULL,
  `email` varchar(40) CHARACTER SET utf8mb4 COLLATE utf8mb4_bin DEFAULT NULL,
  `paid` int DEFAULT NULL,
  `amount` int DEFAULT NULL,
  PRIMARY KEY (`id`),
  UNIQUE KEY `email` (`email`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_0900_ai_ci;
CREATE TABLE `indexed_rows_202503g1` (
  `id` bigint NOT NULL,
  `email` varchar(40) CHARACTER SET utf8mb4 COLLATE utf8mb4_bin DEFAULT NULL,
  `paid` int DEFAULT NULL,
  `amount` int DEFAULT NULL,
  PRIMARY KEY (`id`),
  UNIQUE KEY `email` (`email`),
  UNIQUE KEY `by_paid` (`paid`),
  CONSTRAINT `small_202503` CHECK ((`amount` < 1000))
) /*!50100 TABLESPACE `innodb_system` */ ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_0900_ai_ci;
INSERT INTO indexed_rows_202503g1 VALUES ('26635508121600000', 'user0', '0', '1');
CREATE TABLE `indexed_rows_202504g1` (
  `id` bigint NOT NULL,
  `email` varchar(40) CHARACTER SET utf8mb4 COLLATE utf8mb4_bin DEFAULT NULL,
  `paid` int DEFAULT NULL,
  `amount` int DEFAULT NULL,
  PRIMARY KEY (`id`),
  UNIQUE KEY `email` (`email`),
  UNIQUE KEY `by_paid` (`paid`),
  CONSTRAINT `small_202504` CHECK ((`amount` < 1000))
) /*!50100 TABLESPACE `innodb_system` */ ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_0900_ai_ci;
INSERT INTO indexed_rows_202504g1 VALUES ('37869531955200000', 'user2', '2', '1');
CREATE TABLE `indexed_rows_202505g1` (
  `id` bigint NOT NULL,
  `email` varchar(40) CHARACTER SET utf8mb4 COLLATE utf8mb4_bin DEFAULT NULL,
  `paid` int DEFAULT NULL,
  `amount` int DEFAULT NULL,
  PRIMARY KEY (`id`),
  UNIQUE KEY `email` (`email`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_0900_ai_ci;
CREATE TABLE `narrowed_202503` (
  `id` bigint NOT NULL,
  `email` varchar(40) CHARACTER SET utf8mb4 COLLATE utf8mb4_bin DEFAULT NULL,
  `amount` tinyint DEFAULT NULL,
  PRIMARY KEY (`id`),
  UNIQUE KEY `email` (`email`)
) /*!50100 TABLESPACE `innodb_system` */ ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_0900_ai_ci;
INSERT INTO narrowed_202503 VALUES ('26635508121600000', 'user0', '1');
CREATE TABLE `narrowed_202504` (
  `id` bigint NOT NULL,
  `email` varchar(40) CHARACTER SET utf8mb4 COLLATE utf8mb4_bin DEFAULT NULL,
  `amount` tinyint DEFAULT NULL,
  PRIMARY KEY (`id`),
  UNIQUE KEY `email` (`email`)
) /*!50100 TABLESPACE `innodb_system` */ ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_0900_ai_ci;
INSERT INTO narrowed_202504 VALUES ('37869531955200000', 'user2', '1');
CREATE TABLE `narrowed_202505` (
  `id` bigint NOT NULL,
  `email` varchar(40) CHARACTER SET utf8mb4 COLLATE utf8mb4_bin DEFAULT NULL,
  `paid` int DEFAULT NULL,
  `amount` int DEFAULT NULL,
  PRIMARY KEY (`id`),
  UNIQUE KEY `email` (`email`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_0900_ai_ci;
CREATE TABLE `renamed_202503` (
  `id` bigint NOT NULL,
  `mail` varchar(40) CHARACTER SET utf8mb4 COLLATE utf8mb4_bin DEFAULT NULL,
  `paid` int DEFAULT NULL,
  `amount` int DEFAULT NULL,
  PRIMARY KEY (`id`),
  UNIQUE KEY `email` (`mail`)
) /*!50100 TABLESPACE `innodb_system` */ ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_0900_ai_ci;
INSERT INTO renamed_202503 VALUES ('26635508121600000', 'user0', '0', '1');
CREATE TABLE `renamed_202504` (
  `id` bigint NOT NULL,
  `mail` varchar(40) CHARACTER SET utf8mb4 COLLATE utf8mb4_bin DEFAULT NULL,
  `paid` int DEFAULT NULL,
  `amount` int DEFAULT NULL,
  PRIMARY KEY (`id`),
  UNIQUE KEY `email` (`mail`)
) /*!50100 TABLESPACE `innodb_system` */ ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_0900_ai_ci;
INSERT INTO renamed_202504 VALUES ('37869531955200000', 'user2', '2', '1');
CREATE TABLE `renamed_202505` (
  `id` bigint NOT NULL,
  `email` varchar(40) CHARACTER SET utf8mb4 COLLATE utf8mb4_bin DEFAULT NULL,
  `paid` int DEFAULT NULL,
  `amount` int DEFAULT NULL,
  PRIMARY KEY (`id`),
  UNIQUE KEY `email` (`email`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_0900_ai_ci;
CREATE TABLE `snowshard_catalog` (
  `id` int NOT NULL,
  `format` int NOT NULL,
  `version` bigint NOT NULL,
  `body` longtext COLLATE utf8mb4_bin NOT NULL,
  PRIMARY KEY (`id`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin;
INSERT INTO snowshard_catalog VALUES ('1', '2', '12', '{"databases":[{"name":"db0","shards":[0]},{"name":"db1","shards":[1]}],"enrolled":true,"features":["unique_directory","generation"],"fleet":"KVGRE4ED7K7RSADV","layout":{"epoch":"2025-01-01T00:00:00Z","sequence_bits":12,"shard_bits":5,"tick_ns":1000000,"time_bits":41,"worker_bits":5},"ring":[0,1],"ring_sizes":[2],"sizes":[2],"tables":[{"first":24302,"id":"id","last":24304,"name":"renamed","period":"month"},{"first":24302,"id":"id","indexes":[{"columns":[{"name":"id","type":"bigint"}],"name":"PRIMARY","parts":[{"column":"id","type":"bigint"}]},{"columns":[{"collation":"utf8mb4_bin","name":"email","type":"varchar(40)"}],"directory":"snowshard_unique_extended_ce8abed0","name":"email","parts":[{"collation":"utf8mb4_bin","column":"email","type":"varchar(40)","weights":{"ascii":"00002000002100002200002300002400002500002600002700002800002900002a00002b00002c00002d00002e00002f00003000003100003200003300003400003500003600003700003800003900003a00003b00003c00003d00003e00003f00004000004100004200004300004400004500004600004700004800004900004a00004b00004c00004d00004e00004f00005000005100005200005300005400005500005600005700005800005900005a00005b00005c00005d00005e00005f00006000006100006200006300006400006500006600006700006800006900006a00006b00006c00006d00006e00006f00007000007100007200007300007400007500007600007700007800007900007a00007b00007c00007d00007e","check":3005708912,"space":"000020"}}],"ready":true,"ring":2}],"last":24304,"name":"extended","period":"month"},{"first":24302,"generation":1,"id":"id","indexes":[{"columns":[{"name":"id","type":"bigint"}],"name":"PRIMARY","parts":[{"column":"id","type":"bigint"}]},{"columns":[{"collation":"utf8mb4_bin","name":"email","type":"varchar(40)"}],"directory":"snowshard_unique_indexed_rows_d2e09848","name":"email","parts":[{"collation":"utf8mb4_bin","column":"email","type":"varchar(40)","weights":{"ascii":"00002000002100002200002300002400002500002600002700002800002900002a00002b00002c00002d00002e00002f00003000003100003200003300003400003500003600003700003800003900003a00003b00003c00003d00003e00003f00004000004100004200004300004400004500004600004700004800004900004a00004b00004c00004d00004e00004f00005000005100005200005300005400005500005600005700005800005900005a00005b00005c00005d00005e00005f00006000006100006200006300006400006500006600006700006800006900006a00006b00006c00006d00006e00006f00007000007100007200007300007400007500007600007700007800007900007a00007b00007c00007d00007e","check":3005708912,"space":"000020"}}],"ready":true,"ring":2},{"columns":[{"name":"paid","type":"int"}],"directory":"snowshard_unique_indexed_rows_21b8b89a","name":"by_paid","parts":[{"column":"paid","type":"int"}],"ring":2}],"last":24304,"name":"indexed_rows","period":"month"},{"first":24302,"id":"id","indexes":[{"columns":[{"name":"id","type":"bigint"}],"name":"PRIMARY","parts":[{"column":"id","type":"bigint"}]},{"columns":[{"collation":"utf8mb4_bin","name":"email","type":"varchar(40)"}],"directory":"snowshard_unique_narrowed_b4408215","name":"email","parts":[{"collation":"utf8mb4_bin","column":"email","type":"varchar(40)","weights":{"ascii":"00002000002100002200002300002400002500002600002700002800002900002a00002b00002c00002d00002e00002f00003000003100003200003300003400003500003600003700003800003900003a00003b00003c00003d00003e00003f00004000004100004200004300004400004500004600004700004800004900004a00004b00004c00004d00004e00004f00005000005100005200005300005400005500005600005700005800005900005a00005b00005c00005d00005e00005f00006000006100006200006300006400006500006600006700006800006900006a00006b00006c00006d00006e00006f00007000007100007200007300007400007500007600007700007800007900007a00007b00007c00007d00007e","check":3005708912,"space":"000020"}}],"ready":true,"ring":2}],"last":24304,"name":"narrowed","period":"month"},{"first":24302,"id":"id","indexes":[{"columns":[{"name":"id","type":"bigint"}],"name":"PRIMARY","parts":[{"column":"id","type":"bigint"}]},{"columns":[{"collation":"utf8mb4_bin","name":"email","type":"varchar(40)"}],"directory":"snowshard_unique_converted_f42a1297","name":"email","parts":[{"collation":"utf8mb4_bin","column":"email","type":"varchar(40)","weights":{"ascii":"00002000002100002200002300002400002500002600002700002800002900002a00002b00002c00002d00002e00002f00003000003100003200003300003400003500003600003700003800003900003a00003b00003c00003d00003e00003f00004000004100004200004300004400004500004600004700004800004900004a00004b00004c00004d00004e00004f00005000005100005200005300005400005500005600005700005800005900005a00005b00005c00005d00005e00005f00006000006100006200006300006400006500006600006700006800006900006a00006b00006c00006d00006e00006f00007000007100007200007300007400007500007600007700007800007900007a00007b00007c00007d00007e","check":3005708912,"space":"000020"}}],"ring":2}],"last":24304,"name":"converted","period":"month"}],"trust_ns":500000000,"writable":2}');
CREATE TABLE `snowshard_decisions` (
  `xid` varbinary(64) NOT NULL,
  `committed` tinyint NOT NULL,
  PRIMARY KEY (`xid`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin;
INSERT INTO snowshard_decisions VALUES ('KVGRE4ED7K7RSADV-0-FBIHG53WPQKBNBC7VAJBRSZPJD', '1'), ('KVGRE4ED7K7RSADV-0-K543GSM6YBYYIBNCZ7GBXILLTW', '1'), ('KVGRE4ED7K7RSADV-0-MWZG2UITPU5OCRUE4KH6G6426Z', '1'), ('KVGRE4ED7K7RSADV-0-SWUTCCHVYV32RY73OXEB75UFH6', '1'), ('KVGRE4ED7K7RSADV-0-VO3STLEKXL6TMMRILXUZQDTNWQ', '1');
CREATE TABLE `snowshard_gate` (
  `id` int NOT NULL,
  PRIMARY KEY (`id`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin;
CREATE TABLE `snowshard_identity` (
  `id` int NOT NULL,
  `fleet` varchar(64) COLLATE utf8mb4_bin NOT NULL,
  `name` varchar(255) COLLATE utf8mb4_bin NOT NULL,
  PRIMARY KEY (`id`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin;
INSERT INTO snowshard_identity VALUES ('1', 'KVGRE4ED7K7RSADV', 'db0');
CREATE TABLE `snowshard_member` (
  `id` int NOT NULL,
  `version` bigint NOT NULL,
  `retired` tinyint NOT NULL,
  `schema_name` varchar(64) COLLATE utf8mb4_bin NOT NULL,
  PRIMARY KEY (`id`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin;
INSERT INTO snowshard_member VALUES ('1', '12', '0', 'test1');
CREATE TABLE `snowshard_unique_converted_f42a1297` (
  `email` varchar(40) CHARACTER SET utf8mb4 COLLATE utf8mb4_bin NOT NULL,
  `snowshard_owner` bigint DEFAULT NULL,
  PRIMARY KEY (`email`),
  KEY `owner` (`snowshard_owner`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin;
INSERT INTO snowshard_unique_converted_f42a1297 VALUES ('user0', '26635508121600000'), ('user1', '26635508121731072');
CREATE TABLE `snowshard_unique_extended_ce8abed0` (
  `email` varchar(40) CHARACTER SET utf8mb4 COLLATE utf8mb4_bin NOT NULL,
  `snowshard_owner` bigint DEFAULT NULL,
  PRIMARY KEY (`email`),
  KEY `owner` (`snowshard_owner`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin;
INSERT INTO snowshard_unique_extended_ce8abed0 VALUES ('user0', '26635508121600000'), ('user1', '26635508121731072');
CREATE TABLE `snowshard_unique_indexed_rows_21b8b89a` (
  `paid` bigint NOT NULL,
  `snowshard_owner` bigint DEFAULT NULL,
  PRIMARY KEY (`paid`),
  KEY `owner` (`snowshard_owner`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin;
INSERT INTO snowshard_unique_indexed_rows_21b8b89a VALUES ('0', '26635508121600000'), ('3', '37869531955331072');
CREATE TABLE `snowshard_unique_indexed_rows_d2e09848` (
  `email` varchar(40) CHARACTER SET utf8mb4 COLLATE utf8mb4_bin NOT NULL,
  `snowshard_owner` bigint DEFAULT NULL,
  PRIMARY KEY (`email`),
  KEY `owner` (`snowshard_owner`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin;
INSERT INTO snowshard_unique_indexed_rows_d2e09848 VALUES ('user0', '26635508121600000'), ('user1', '26635508121731072');
CREATE TABLE `snowshard_unique_narrowed_b4408215` (
  `email` varchar(40) CHARACTER SET utf8mb4 COLLATE utf8mb4_bin NOT NULL,
  `snowshard_owner` bigint DEFAULT NULL,
  PRIMARY KEY (`email`),
  KEY `owner` (`snowshard_owner`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin;
INSERT INTO snowshard_unique_narrowed_b4408215 VALUES ('user0', '26635508121600000'), ('user1', '26635508121731072');
