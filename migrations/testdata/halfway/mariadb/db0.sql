CREATE TABLE `converted_202503` (
  `id` bigint(20) NOT NULL,
  `email` varchar(40) DEFAULT NULL,
  `paid` int(11) DEFAULT NULL,
  `amount` tinyint(4) DEFAULT NULL,
  PRIMARY KEY (`id`),
  UNIQUE KEY `email` (`email`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_general_ci;
INSERT INTO converted_202503 VALUES ('26635508121600000', 'user0', '0', '1');
CREATE TABLE `converted_202504` (
  `id` bigint(20) NOT NULL,
  `email` varchar(40) DEFAULT NULL,
  `paid` int(11) DEFAULT NULL,
  `amount` tinyint(4) DEFAULT NULL,
  PRIMARY KEY (`id`),
  UNIQUE KEY `email` (`email`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_general_ci;
INSERT INTO converted_202504 VALUES ('37869531955200000', 'user2', '2', '1');
CREATE TABLE `converted_202505` (
  `id` bigint(20) NOT NULL,
  `email` varchar(40) CHARACTER SET utf8mb4 COLLATE utf8mb4_bin DEFAULT NULL,
  `paid` int(11) DEFAULT NULL,
  `amount` int(11) DEFAULT NULL,
  PRIMARY KEY (`id`),
  UNIQUE KEY `email` (`email`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_general_ci;
CREATE TABLE `extended_202503` (
  `id` bigint(20) NOT NULL,
  `email` varchar(40) CHARACTER SET utf8mb4 COLLATE utf8mb4_bin DEFAULT NULL,
  `paid` int(11) DEFAULT NULL,
  `amount` int(11) DEFAULT NULL,
  `note` int(11) DEFAULT 7,
  PRIMARY KEY (`id`),
  UNIQUE KEY `email` (`email`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_general_ci;
INSERT INTO extended_202503 VALUES ('26635508121600000', 'user0', '0', '1', '7');
CREATE TABLE `extended_202504` (
  `id` bigint(20) NOT NULL,
  `email` varchar(40) CHARACTER SET utf8mb4 COLLATE utf8mb4_bin DEFAULT NULL,
  `paid` int(11) DEFAULT NULL,
  `amount` int(11) DEFAULT NULL,
  PRIMARY KEY (`id`),
  UNIQUE KEY `email` (`email`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_general_ci;
INSERT INTO extended_202504 VALUES ('37869531955200000', 'user2', '2', '1');
CREATE TABLE `extended_202505` (
  `id` bigint(20) NOT NULL,
  `email` varchar(40) CHARACTER SET utf8mb4 COLLATE utf8mb4_bin DEFAULT NULL,
  `paid` int(11) DEFAULT NULL,
  `amount` int(11) DEFAULT NULL,
  PRIMARY KEY (`id`),
  UNIQUE KEY `email` (`email`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_general_ci;
CREATE TABLE `indexed_rows_202503g1` (
  `id` bigint(20) NOT NULL,
  `email` varchar(40) CHARACTER SET utf8mb4 COLLATE utf8mb4_bin DEFAULT NULL,
  `paid` int(11) DEFAULT NULL,
  `amount` int(11) DEFAULT NULL,
  PRIMARY KEY (`id`),
  UNIQUE KEY `email` (`email`),
  UNIQUE KEY `by_paid` (`paid`),
  CONSTRAINT `small` CHECK (`amount` < 1000)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_general_ci;
INSERT INTO indexed_rows_202503g1 VALUES ('26635508121600000', 'user0', '0', '1');
CREATE TABLE `indexed_rows_202504g1` (
  `id` bigint(20) NOT NULL,
  `email` varchar(40) CHARACTER SET utf8mb4 COLLATE utf8mb4_bin DEFAULT NULL,
  `paid` int(11) DEFAULT NULL,
  `amount` int(11) DEFAULT NULL,
  PRIMARY KEY (`id`),
  UNIQUE KEY `email` (`email`),
  UNIQUE KEY `by_paid` (`paid`),
  CONSTRAINT `small` CHECK (`amount` < 1000)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_general_ci;
INSERT INTO indexed_rows_202504g1 VALUES ('37869531955200000', 'user2', '2', '1');
CREATE TABLE `indexed_rows_202505g1` (
  `id` bigint(20) NOT NULL,
  `email` varchar(40) CHARACTER SET utf8mb4 COLLATE utf8mb4_bin DEFAULT NULL,
  `paid` int(11) DEFAULT NULL,
  `amount` int(11) DEFAULT NULL,
  PRIMARY KEY (`id`),
  UNIQUE KEY `email` (`email`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_general_ci;
CREATE TABLE `narrowed_202503` (
  `id` bigint(20) NOT NULL,
  `email` varchar(40) CHARACTER SET utf8mb4 COLLATE utf8mb4_bin DEFAULT NULL,
  `amount` tinyint(4) DEFAULT NULL,
  PRIMARY KEY (`id`),
  UNIQUE KEY `email` (`email`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_general_ci;
INSERT INTO narrowed_202503 VALUES ('26635508121600000', 'user0', '1');
CREATE TABLE `narrowed_202504` (
  `id` bigint(20) NOT NULL,
  `email` varchar(40) CHARACTER SET utf8mb4 COLLATE utf8mb4_bin DEFAULT NULL,
  `amount` tinyint(4) DEFAULT NULL,
  PRIMARY KEY (`id`),
  UNIQUE KEY `email` (`email`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_general_ci;
INSERT INTO narrowed_202504 VALUES ('37869531955200000', 'user2', '1');
CREATE TABLE `narrowed_202505` (
  `id` bigint(20) NOT NULL,
  `email` varchar(40) CHARACTER SET utf8mb4 COLLATE utf8mb4_bin DEFAULT NULL,
  `paid` int(11) DEFAULT NULL,
  `amount` int(11) DEFAULT NULL,
  PRIMARY KEY (`id`),
  UNIQUE KEY `email` (`email`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_general_ci;
CREATE TABLE `renamed_202503` (
  `id` bigint(20) NOT NULL,
  `mail` varchar(40) CHARACTER SET utf8mb4 COLLATE utf8mb4_bin DEFAULT NULL,
  `paid` int(11) DEFAULT NULL,
  `amount` int(11) DEFAULT NULL,
  PRIMARY KEY (`id`),
  UNIQUE KEY `email` (`mail`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_general_ci;
INSERT INTO renamed_202503 VALUES ('26635508121600000', 'user0', '0', '1');
CREATE TABLE `renamed_202504` (
  `id` bigint(20) NOT NULL,
  `email` varchar(40) CHARACTER SET utf8mb4 COLLATE utf8mb4_bin DEFAULT NULL,
  `paid` int(11) DEFAULT NULL,
  `amount` int(11) DEFAULT NULL,
  PRIMARY KEY (`id`),
  UNIQUE KEY `email` (`email`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_general_ci;
INSERT INTO renamed_202504 VALUES ('37869531955200000', 'user2', '2', '1');
CREATE TABLE `renamed_202505` (
  `id` bigint(20) NOT NULL,
  `email` varchar(40) CHARACTER SET utf8mb4 COLLATE utf8mb4_bin DEFAULT NULL,
  `paid` int(11) DEFAULT NULL,
  `amount` int(11) DEFAULT NULL,
  PRIMARY KEY (`id`),
  UNIQUE KEY `email` (`email`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_general_ci;
CREATE TABLE `snowshard_catalog` (
  `id` int(11) NOT NULL,
  `format` int(11) NOT NULL,
  `version` bigint(20) NOT NULL,
  `body` longtext NOT NULL,
  PRIMARY KEY (`id`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin;
INSERT INTO snowshard_catalog VALUES ('1', '2', '12', '{"databases":[{"name":"db0","shards":[0]},{"name":"db1","shards":[1]}],"enrolled":true,"features":["unique_directory","generation"],"fleet":"CYOUSZ2UJERT2MR7","layout":{"epoch":"2025-01-01T00:00:00Z","sequence_bits":12,"shard_bits":5,"tick_ns":1000000,"time_bits":41,"worker_bits":5},"ring":[0,1],"ring_sizes":[2],"sizes":[2],"tables":[{"first":24302,"id":"id","last":24304,"name":"renamed","period":"month"},{"first":24302,"id":"id","indexes":[{"columns":[{"name":"id","type":"bigint(20)"}],"name":"PRIMARY","parts":[{"column":"id","type":"bigint(20)"}]},{"columns":[{"collation":"utf8mb4_bin","name":"email","type":"varchar(40)"}],"directory":"snowshard_unique_extended_ce8abed0","name":"email","parts":[{"collation":"utf8mb4_bin","column":"email","type":"varchar(40)","weights":{"ascii":"00002000002100002200002300002400002500002600002700002800002900002a00002b00002c00002d00002e00002f00003000003100003200003300003400003500003600003700003800003900003a00003b00003c00003d00003e00003f00004000004100004200004300004400004500004600004700004800004900004a00004b00004c00004d00004e00004f00005000005100005200005300005400005500005600005700005800005900005a00005b00005c00005d00005e00005f00006000006100006200006300006400006500006600006700006800006900006a00006b00006c00006d00006e00006f00007000007100007200007300007400007500007600007700007800007900007a00007b00007c00007d00007e","check":3005708912,"space":"000020"}}],"ready":true,"ring":2}],"last":24304,"name":"extended","period":"month"},{"first":24302,"generation":1,"id":"id","indexes":[{"columns":[{"name":"id","type":"bigint(20)"}],"name":"PRIMARY","parts":[{"column":"id","type":"bigint(20)"}]},{"columns":[{"collation":"utf8mb4_bin","name":"email","type":"varchar(40)"}],"directory":"snowshard_unique_indexed_rows_d2e09848","name":"email","parts":[{"collation":"utf8mb4_bin","column":"email","type":"varchar(40)","weights":{"ascii":"00002000002100002200002300002400002500002600002700002800002900002a00002b00002c00002d00002e00002f00003000003100003200003300003400003500003600003700003800003900003a00003b00003c00003d00003e00003f00004000004100004200004300004400004500004600004700004800004900004a00004b00004c00004d00004e00004f00005000005100005200005300005400005500005600005700005800005900005a00005b00005c00005d00005e00005f00006000006100006200006300006400006500006600006700006800006900006a00006b00006c00006d00006e00006f00007000007100007200007300007400007500007600007700007800007900007a00007b00007c00007d00007e","check":3005708912,"space":"000020"}}],"ready":true,"ring":2},{"columns":[{"name":"paid","type":"int(11)"}],"directory":"snowshard_unique_indexed_rows_ba5b83ab","name":"by_paid","parts":[{"column":"paid","type":"int(11)"}],"ring":2}],"last":24304,"name":"indexed_rows","period":"month"},{"first":24302,"id":"id","indexes":[{"columns":[{"name":"id","type":"bigint(20)"}],"name":"PRIMARY","parts":[{"column":"id","type":"bigint(20)"}]},{"columns":[{"collation":"utf8mb4_bin","name":"email","type":"varchar(40)"}],"directory":"snowshard_unique_narrowed_b4408215","name":"email","parts":[{"collation":"utf8mb4_bin","column":"email","type":"varchar(40)","weights":{"ascii":"00002000002100002200002300002400002500002600002700002800002900002a00002b00002c00002d00002e00002f00003000003100003200003300003400003500003600003700003800003900003a00003b00003c00003d00003e00003f00004000004100004200004300004400004500004600004700004800004900004a00004b00004c00004d00004e00004f00005000005100005200005300005400005500005600005700005800005900005a00005b00005c00005d00005e00005f00006000006100006200006300006400006500006600006700006800006900006a00006b00006c00006d00006e00006f00007000007100007200007300007400007500007600007700007800007900007a00007b00007c00007d00007e","check":3005708912,"space":"000020"}}],"ready":true,"ring":2}],"last":24304,"name":"narrowed","period":"month"},{"first":24302,"id":"id","indexes":[{"columns":[{"name":"id","type":"bigint(20)"}],"name":"PRIMARY","parts":[{"column":"id","type":"bigint(20)"}]},{"columns":[{"collation":"utf8mb4_bin","name":"email","type":"varchar(40)"}],"directory":"snowshard_unique_converted_f42a1297","name":"email","parts":[{"collation":"utf8mb4_bin","column":"email","type":"varchar(40)","weights":{"ascii":"00002000002100002200002300002400002500002600002700002800002900002a00002b00002c00002d00002e00002f00003000003100003200003300003400003500003600003700003800003900003a00003b00003c00003d00003e00003f00004000004100004200004300004400004500004600004700004800004900004a00004b00004c00004d00004e00004f00005000005100005200005300005400005500005600005700005800005900005a00005b00005c00005d00005e00005f00006000006100006200006300006400006500006600006700006800006900006a00006b00006c00006d00006e00006f00007000007100007200007300007400007500007600007700007800007900007a00007b00007c00007d00007e","check":3005708912,"space":"000020"}}],"ring":2}],"last":24304,"name":"converted","period":"month"}],"trust_ns":500000000,"writable":2}');
CREATE TABLE `snowshard_decisions` (
  `xid` varbinary(64) NOT NULL,
  `committed` tinyint(4) NOT NULL,
  PRIMARY KEY (`xid`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin;
INSERT INTO snowshard_decisions VALUES ('CYOUSZ2UJERT2MR7-0-2HTAA4WEN3G7G374OWOVGVSR4J', '1'), ('CYOUSZ2UJERT2MR7-0-CIHY6DD7GCH3B4Q3GQVTP4VWFW', '1'), ('CYOUSZ2UJERT2MR7-0-VCQPVHX5FN6RMLH7HTH25WL3GU', '1'), ('CYOUSZ2UJERT2MR7-0-YGWOCWN4ZRSWTXYEHVWBPRZODE', '1'), ('CYOUSZ2UJERT2MR7-1-5Y24IFGG5QZP5MXVP5DD2GVCOO', '2'), ('CYOUSZ2UJERT2MR7-1-CSPTUJNRZRXGHXOVMBP6Z55LCF', '2'), ('CYOUSZ2UJERT2MR7-1-QFMYJDBLXS6X2GYVSWAQEGA5KK', '2'), ('CYOUSZ2UJERT2MR7-1-W3DE3PP2K5BUEC3DXVREYE47XH', '2');
CREATE TABLE `snowshard_gate` (
  `id` int(11) NOT NULL,
  PRIMARY KEY (`id`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin;
CREATE TABLE `snowshard_identity` (
  `id` int(11) NOT NULL,
  `fleet` varchar(64) NOT NULL,
  `name` varchar(255) NOT NULL,
  PRIMARY KEY (`id`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin;
INSERT INTO snowshard_identity VALUES ('1', 'CYOUSZ2UJERT2MR7', 'db0');
CREATE TABLE `snowshard_member` (
  `id` int(11) NOT NULL,
  `version` bigint(20) NOT NULL,
  `retired` tinyint(4) NOT NULL,
  `schema_name` varchar(64) NOT NULL,
  PRIMARY KEY (`id`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin;
INSERT INTO snowshard_member VALUES ('1', '12', '0', 'test1');
CREATE TABLE `snowshard_unique_converted_f42a1297` (
  `email` varchar(40) NOT NULL,
  `snowshard_owner` bigint(20) DEFAULT NULL,
  PRIMARY KEY (`email`),
  KEY `owner` (`snowshard_owner`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin;
INSERT INTO snowshard_unique_converted_f42a1297 VALUES ('user0', '26635508121600000'), ('user1', '26635508121731072');
CREATE TABLE `snowshard_unique_extended_ce8abed0` (
  `email` varchar(40) NOT NULL,
  `snowshard_owner` bigint(20) DEFAULT NULL,
  PRIMARY KEY (`email`),
  KEY `owner` (`snowshard_owner`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin;
INSERT INTO snowshard_unique_extended_ce8abed0 VALUES ('user0', '26635508121600000'), ('user1', '26635508121731072');
CREATE TABLE `snowshard_unique_indexed_rows_ba5b83ab` (
  `paid` bigint(20) NOT NULL,
  `snowshard_owner` bigint(20) DEFAULT NULL,
  PRIMARY KEY (`paid`),
  KEY `owner` (`snowshard_owner`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin;
INSERT INTO snowshard_unique_indexed_rows_ba5b83ab VALUES ('0', '26635508121600000'), ('3', '37869531955331072');
CREATE TABLE `snowshard_unique_indexed_rows_d2e09848` (
  `email` varchar(40) NOT NULL,
  `snowshard_owner` bigint(20) DEFAULT NULL,
  PRIMARY KEY (`email`),
  KEY `owner` (`snowshard_owner`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin;
INSERT INTO snowshard_unique_indexed_rows_d2e09848 VALUES ('user0', '26635508121600000'), ('user1', '26635508121731072');
CREATE TABLE `snowshard_unique_narrowed_b4408215` (
  `email` varchar(40) NOT NULL,
  `snowshard_owner` bigint(20) DEFAULT NULL,
  PRIMARY KEY (`email`),
  KEY `owner` (`snowshard_owner`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin;
INSERT INTO snowshard_unique_narrowed_b4408215 VALUES ('user0', '26635508121600000'), ('user1', '26635508121731072');
