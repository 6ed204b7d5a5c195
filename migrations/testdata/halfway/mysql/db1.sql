CREATE TABLE `converted_202503` (
  `id` bigint NOT NULL,
  `email` varchar(40) CHARACTER SET utf8mb4 COLLATE utf8mb4_general_ci DEFAULT NULL,
  `paid` int DEFAULT NULL,
  `amount` tinyint DEFAULT NULL,
  PRIMARY KEY (`id`),
  UNIQUE KEY `email` (`email`)
) /*!50100 TABLESPACE `innodb_system` */ ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_0900_ai_ci;
INSERT INTO converted_202503 VALUES ('26635508121731072', 'user1', '1', '1');
CREATE TABLE `converted_202504` (
  `id` bigint NOT NULL,
  `email` varchar(40) CHARACTER SET utf8mb4 COLLATE utf8mb4_bin DEFAULT NULL,
  `paid` int DEFAULT NULL,
  `amount` int DEFAULT NULL,
  PRIMARY KEY (`id`),
  UNIQUE KEY `email` (`email`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_0900_ai_ci;
INSERT INTO converted_202504 VALUES ('37869531955331072', 'user3', '3', '1000');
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
INSERT INTO extended_202503 VALUES ('26635508121731072', 'user1', '1', '1', '7');
CREATE TABLE `extended_202504` (
  `id` bigint NOT NULL,
  `email` varchar(40) CHARACTER SET utf8mb4 COLLATE utf8mb4_bin DEFAULT NULL,
  `paid` int DEFAULT NULL,
  `amount` int DEFAULT NULL,
  PRIMARY KEY (`id`),
  UNIQUE KEY `email` (`email`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_0900_ai_ci;
INSERT INTO extended_202504 VALUES ('37869531955331072', 'user3', '3', '1000');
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
INSERT INTO indexed_rows_202503g1 VALUES ('26635508121731072', 'user1', '1', '1');
CREATE TABLE `indexed_rows_202504g1` (
  `id` bigint NOT NULL,
  `email` varchar(40) CHARACTER SET utf8mb4 COLLATE utf8mb4_bin DEFAULT NULL,
  `paid` int DEFAULT NULL,
  `amount` int DEFAULT NULL,
  PRIMARY KEY (`id`),
  UNIQUE KEY `email` (`email`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_0900_ai_ci;
INSERT INTO indexed_rows_202504g1 VALUES ('37869531955331072', 'user3', '3', '1000');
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
INSERT INTO narrowed_202503 VALUES ('26635508121731072', 'user1', '1');
CREATE TABLE `narrowed_202504` (
  `id` bigint NOT NULL,
  `email` varchar(40) CHARACTER SET utf8mb4 COLLATE utf8mb4_bin DEFAULT NULL,
  `paid` int DEFAULT NULL,
  `amount` int DEFAULT NULL,
  PRIMARY KEY (`id`),
  UNIQUE KEY `email` (`email`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_0900_ai_ci;
INSERT INTO narrowed_202504 VALUES ('37869531955331072', 'user3', '3', '1000');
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
INSERT INTO renamed_202503 VALUES ('26635508121731072', 'user1', '1', '1');
CREATE TABLE `renamed_202504` (
  `id` bigint NOT NULL,
  `email` varchar(40) CHARACTER SET utf8mb4 COLLATE utf8mb4_bin DEFAULT NULL,
  `paid` int DEFAULT NULL,
  `amount` int DEFAULT NULL,
  PRIMARY KEY (`id`),
  UNIQUE KEY `email` (`email`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_0900_ai_ci;
INSERT INTO renamed_202504 VALUES ('37869531955331072', 'user3', '3', '1000');
CREATE TABLE `renamed_202505` (
  `id` bigint NOT NULL,
  `email` varchar(40) CHARACTER SET utf8mb4 COLLATE utf8mb4_bin DEFAULT NULL,
  `paid` int DEFAULT NULL,
  `amount` int DEFAULT NULL,
  PRIMARY KEY (`id`),
  UNIQUE KEY `email` (`email`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_0900_ai_ci;
CREATE TABLE `snowshard_decisions` (
  `xid` varbinary(64) NOT NULL,
  `committed` tinyint NOT NULL,
  PRIMARY KEY (`xid`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin;
INSERT INTO snowshard_decisions VALUES ('KVGRE4ED7K7RSADV-1-BNUX635PM55AMFMUGSPSPH2HUO', '1'), ('KVGRE4ED7K7RSADV-1-CSVWA4OEDP5QWEPVW7YUT4IJVF', '1'), ('KVGRE4ED7K7RSADV-1-V57I7MFUVZ3C3LMBGDU72ISDPT', '1'), ('KVGRE4ED7K7RSADV-1-XKNBTD5DRYNLW2CHAKBDVJMPBB', '1');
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
INSERT INTO snowshard_identity VALUES ('1', 'KVGRE4ED7K7RSADV', 'db1');
CREATE TABLE `snowshard_member` (
  `id` int NOT NULL,
  `version` bigint NOT NULL,
  `retired` tinyint NOT NULL,
  `schema_name` varchar(64) COLLATE utf8mb4_bin NOT NULL,
  PRIMARY KEY (`id`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin;
INSERT INTO snowshard_member VALUES ('1', '12', '0', 'test2');
CREATE TABLE `snowshard_unique_converted_f42a1297` (
  `email` varchar(40) CHARACTER SET utf8mb4 COLLATE utf8mb4_bin NOT NULL,
  `snowshard_owner` bigint DEFAULT NULL,
  PRIMARY KEY (`email`),
  KEY `owner` (`snowshard_owner`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin;
INSERT INTO snowshard_unique_converted_f42a1297 VALUES ('user2', '37869531955200000'), ('user3', '37869531955331072');
CREATE TABLE `snowshard_unique_extended_ce8abed0` (
  `email` varchar(40) CHARACTER SET utf8mb4 COLLATE utf8mb4_bin NOT NULL,
  `snowshard_owner` bigint DEFAULT NULL,
  PRIMARY KEY (`email`),
  KEY `owner` (`snowshard_owner`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin;
INSERT INTO snowshard_unique_extended_ce8abed0 VALUES ('user2', '37869531955200000'), ('user3', '37869531955331072');
CREATE TABLE `snowshard_unique_indexed_rows_21b8b89a` (
  `paid` bigint NOT NULL,
  `snowshard_owner` bigint DEFAULT NULL,
  PRIMARY KEY (`paid`),
  KEY `owner` (`snowshard_owner`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin;
INSERT INTO snowshard_unique_indexed_rows_21b8b89a VALUES ('1', '26635508121731072'), ('2', '37869531955200000');
CREATE TABLE `snowshard_unique_indexed_rows_d2e09848` (
  `email` varchar(40) CHARACTER SET utf8mb4 COLLATE utf8mb4_bin NOT NULL,
  `snowshard_owner` bigint DEFAULT NULL,
  PRIMARY KEY (`email`),
  KEY `owner` (`snowshard_owner`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin;
INSERT INTO snowshard_unique_indexed_rows_d2e09848 VALUES ('user2', '37869531955200000'), ('user3', '37869531955331072');
CREATE TABLE `snowshard_unique_narrowed_b4408215` (
  `email` varchar(40) CHARACTER SET utf8mb4 COLLATE utf8mb4_bin NOT NULL,
  `snowshard_owner` bigint DEFAULT NULL,
  PRIMARY KEY (`email`),
  KEY `owner` (`snowshard_owner`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin;
INSERT INTO snowshard_unique_narrowed_b4408215 VALUES ('user2', '37869531955200000'), ('user3', '37869531955331072');
