CREATE TABLE `converted_202503` (
  `id` bigint(20) NOT NULL,
  `email` varchar(40) DEFAULT NULL,
  `paid` int(11) DEFAULT NULL,
  `amount` tinyint(4) DEFAULT NULL,
  PRIMARY KEY (`id`),
  UNIQUE KEY `email` (`email`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_general_ci;
INSERT INTO converted_202503 VALUES ('26635508121731072', 'user1', '1', '1');
CREATE TABLE `converted_202504` (
  `id` bigint(20) NOT NULL,
  `email` varchar(40) CHARACTER SET utf8mb4 COLLATE utf8mb4_bin DEFAULT NULL,
  `paid` int(11) DEFAULT NULL,
  `amount` int(11) DEFAULT NULL,
  PRIMARY KEY (`id`),
  UNIQUE KEY `email` (`email`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_general_ci;
INSERT INTO converted_202504 VALUES ('37869531955331072', 'user3', '3', '1000');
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
INSERT INTO extended_202503 VALUES ('26635508121731072', 'user1', '1', '1', '7');
CREATE TABLE `extended_202504` (
  `id` bigint(20) NOT NULL,
  `email` varchar(40) CHARACTER SET utf8mb4 COLLATE utf8mb4_bin DEFAULT NULL,
  `paid` int(11) DEFAULT NULL,
  `amount` int(11) DEFAULT NULL,
  `note` int(11) DEFAULT 7,
  PRIMARY KEY (`id`),
  UNIQUE KEY `email` (`email`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_general_ci;
INSERT INTO extended_202504 VALUES ('37869531955331072', 'user3', '3', '1000', '7');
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
INSERT INTO indexed_rows_202503g1 VALUES ('26635508121731072', 'user1', '1', '1');
CREATE TABLE `indexed_rows_202504g1` (
  `id` bigint(20) NOT NULL,
  `email` varchar(40) CHARACTER SET utf8mb4 COLLATE utf8mb4_bin DEFAULT NULL,
  `paid` int(11) DEFAULT NULL,
  `amount` int(11) DEFAULT NULL,
  PRIMARY KEY (`id`),
  UNIQUE KEY `email` (`email`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_general_ci;
INSERT INTO indexed_rows_202504g1 VALUES ('37869531955331072', 'user3', '3', '1000');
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
INSERT INTO narrowed_202503 VALUES ('26635508121731072', 'user1', '1');
CREATE TABLE `narrowed_202504` (
  `id` bigint(20) NOT NULL,
  `email` varchar(40) CHARACTER SET utf8mb4 COLLATE utf8mb4_bin DEFAULT NULL,
  `paid` int(11) DEFAULT NULL,
  `amount` int(11) DEFAULT NULL,
  PRIMARY KEY (`id`),
  UNIQUE KEY `email` (`email`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_general_ci;
INSERT INTO narrowed_202504 VALUES ('37869531955331072', 'user3', '3', '1000');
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
INSERT INTO renamed_202503 VALUES ('26635508121731072', 'user1', '1', '1');
CREATE TABLE `renamed_202504` (
  `id` bigint(20) NOT NULL,
  `mail` varchar(40) CHARACTER SET utf8mb4 COLLATE utf8mb4_bin DEFAULT NULL,
  `paid` int(11) DEFAULT NULL,
  `amount` int(11) DEFAULT NULL,
  PRIMARY KEY (`id`),
  UNIQUE KEY `email` (`mail`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_general_ci;
INSERT INTO renamed_202504 VALUES ('37869531955331072', 'user3', '3', '1000');
CREATE TABLE `renamed_202505` (
  `id` bigint(20) NOT NULL,
  `email` varchar(40) CHARACTER SET utf8mb4 COLLATE utf8mb4_bin DEFAULT NULL,
  `paid` int(11) DEFAULT NULL,
  `amount` int(11) DEFAULT NULL,
  PRIMARY KEY (`id`),
  UNIQUE KEY `email` (`email`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_general_ci;
CREATE TABLE `snowshard_decisions` (
  `xid` varbinary(64) NOT NULL,
  `committed` tinyint(4) NOT NULL,
  PRIMARY KEY (`xid`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin;
INSERT INTO snowshard_decisions VALUES ('CYOUSZ2UJERT2MR7-0-2HTAA4WEN3G7G374OWOVGVSR4J', '2'), ('CYOUSZ2UJERT2MR7-0-CIHY6DD7GCH3B4Q3GQVTP4VWFW', '2'), ('CYOUSZ2UJERT2MR7-0-VCQPVHX5FN6RMLH7HTH25WL3GU', '2'), ('CYOUSZ2UJERT2MR7-0-YGWOCWN4ZRSWTXYEHVWBPRZODE', '2'), ('CYOUSZ2UJERT2MR7-1-5Y24IFGG5QZP5MXVP5DD2GVCOO', '1'), ('CYOUSZ2UJERT2MR7-1-CSPTUJNRZRXGHXOVMBP6Z55LCF', '1'), ('CYOUSZ2UJERT2MR7-1-QFMYJDBLXS6X2GYVSWAQEGA5KK', '1'), ('CYOUSZ2UJERT2MR7-1-W3DE3PP2K5BUEC3DXVREYE47XH', '1');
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
INSERT INTO snowshard_identity VALUES ('1', 'CYOUSZ2UJERT2MR7', 'db1');
CREATE TABLE `snowshard_member` (
  `id` int(11) NOT NULL,
  `version` bigint(20) NOT NULL,
  `retired` tinyint(4) NOT NULL,
  `schema_name` varchar(64) NOT NULL,
  PRIMARY KEY (`id`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin;
INSERT INTO snowshard_member VALUES ('1', '12', '0', 'test2');
CREATE TABLE `snowshard_unique_converted_f42a1297` (
  `email` varchar(40) NOT NULL,
  `snowshard_owner` bigint(20) DEFAULT NULL,
  PRIMARY KEY (`email`),
  KEY `owner` (`snowshard_owner`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin;
INSERT INTO snowshard_unique_converted_f42a1297 VALUES ('user2', '37869531955200000'), ('user3', '37869531955331072');
CREATE TABLE `snowshard_unique_extended_ce8abed0` (
  `email` varchar(40) NOT NULL,
  `snowshard_owner` bigint(20) DEFAULT NULL,
  PRIMARY KEY (`email`),
  KEY `owner` (`snowshard_owner`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin;
INSERT INTO snowshard_unique_extended_ce8abed0 VALUES ('user2', '37869531955200000'), ('user3', '37869531955331072');
CREATE TABLE `snowshard_unique_indexed_rows_ba5b83ab` (
  `paid` bigint(20) NOT NULL,
  `snowshard_owner` bigint(20) DEFAULT NULL,
  PRIMARY KEY (`paid`),
  KEY `owner` (`snowshard_owner`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin;
INSERT INTO snowshard_unique_indexed_rows_ba5b83ab VALUES ('1', '26635508121731072'), ('2', '37869531955200000');
CREATE TABLE `snowshard_unique_indexed_rows_d2e09848` (
  `email` varchar(40) NOT NULL,
  `snowshard_owner` bigint(20) DEFAULT NULL,
  PRIMARY KEY (`email`),
  KEY `owner` (`snowshard_owner`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin;
INSERT INTO snowshard_unique_indexed_rows_d2e09848 VALUES ('user2', '37869531955200000'), ('user3', '37869531955331072');
CREATE TABLE `snowshard_unique_narrowed_b4408215` (
  `email` varchar(40) NOT NULL,
  `snowshard_owner` bigint(20) DEFAULT NULL,
  PRIMARY KEY (`email`),
  KEY `owner` (`snowshard_owner`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin;
INSERT INTO snowshard_unique_narrowed_b4408215 VALUES ('user2', '37869531955200000'), ('user3', '37869531955331072');
