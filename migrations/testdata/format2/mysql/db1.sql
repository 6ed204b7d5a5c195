CREATE TABLE `items_202504` (
  `id` bigint NOT NULL,
  `order_id` bigint DEFAULT NULL,
  PRIMARY KEY (`id`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_0900_ai_ci;
INSERT INTO items_202504 VALUES ('37869555460210688', '37869555439239168');
INSERT INTO items_202504 VALUES ('37869555594428416', '37869555590234112');
INSERT INTO items_202504 VALUES ('37869557448310784', '37869557439922176');
INSERT INTO items_202504 VALUES ('37869557536391169', '37869557536391168');
CREATE TABLE `items_202505` (
  `id` bigint NOT NULL,
  `order_id` bigint DEFAULT NULL,
  PRIMARY KEY (`id`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_0900_ai_ci;
CREATE TABLE `orders_202504` (
  `id` bigint NOT NULL,
  `user_id` bigint DEFAULT NULL,
  `total` int DEFAULT NULL,
  PRIMARY KEY (`id`),
  KEY `by_user` (`user_id`),
  CONSTRAINT `positive_202504` CHECK ((`total` > 0))
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_0900_ai_ci;
INSERT INTO orders_202504 VALUES ('37869555439239168', '0', '1');
INSERT INTO orders_202504 VALUES ('37869555590234112', '12', '1');
INSERT INTO orders_202504 VALUES ('37869557439922176', '0', '1');
INSERT INTO orders_202504 VALUES ('37869557536391168', '12', '1');
CREATE TABLE `orders_202505` (
  `id` bigint NOT NULL,
  `user_id` bigint DEFAULT NULL,
  `total` int DEFAULT NULL,
  PRIMARY KEY (`id`),
  KEY `by_user` (`user_id`),
  CONSTRAINT `positive_202505` CHECK ((`total` > 0))
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_0900_ai_ci;
CREATE TABLE `snowshard_decisions` (
  `xid` varbinary(64) NOT NULL,
  `committed` tinyint NOT NULL,
  PRIMARY KEY (`xid`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin;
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
INSERT INTO snowshard_identity VALUES ('1', 'MUMT6N6WUUIVPGI3', 'db1');
CREATE TABLE `snowshard_member` (
  `id` int NOT NULL,
  `version` bigint NOT NULL,
  `retired` tinyint NOT NULL,
  `schema_name` varchar(64) COLLATE utf8mb4_bin NOT NULL,
  PRIMARY KEY (`id`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin;
INSERT INTO snowshard_member VALUES ('1', '8', '0', 'test2');
CREATE TABLE `visits_20250415` (
  `id` bigint NOT NULL,
  `name` varchar(20) DEFAULT NULL,
  PRIMARY KEY (`id`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_0900_ai_ci;
INSERT INTO visits_20250415 VALUES ('37869555476987904', 'Ada');
INSERT INTO visits_20250415 VALUES ('37869555577651200', 'Edsger');
INSERT INTO visits_20250415 VALUES ('37869555594428417', 'Niklaus');
INSERT INTO visits_20250415 VALUES ('37869557515419648', 'Edsger');
INSERT INTO visits_20250415 VALUES ('37869557540585472', 'Niklaus');
CREATE TABLE `visits_20250416` (
  `id` bigint NOT NULL,
  `name` varchar(20) DEFAULT NULL,
  PRIMARY KEY (`id`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_0900_ai_ci;
