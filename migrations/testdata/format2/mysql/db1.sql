CREATE TABLE `items_202504` (
  `id` bigint NOT NULL,
  `order_id` bigint DEFAULT NULL,
  PRIMARY KEY (`id`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_0900_ai_ci;
INSERT INTO items_202504 VALUES ('37869548963233792', '37869548950650880');
INSERT INTO items_202504 VALUES ('37869549030342656', '37869549026148352');
INSERT INTO items_202504 VALUES ('37869550972305408', '37869550963916800');
INSERT INTO items_202504 VALUES ('37869551026831360', '37869551022637056');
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
INSERT INTO orders_202504 VALUES ('37869548950650880', '0', '1');
INSERT INTO orders_202504 VALUES ('37869549026148352', '12', '1');
INSERT INTO orders_202504 VALUES ('37869550963916800', '0', '1');
INSERT INTO orders_202504 VALUES ('37869551022637056', '12', '1');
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
INSERT INTO snowshard_identity VALUES ('1', 'PWI3D3XNPGCQ4E7Y', 'db1');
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
INSERT INTO visits_20250415 VALUES ('37869548971622400', 'Ada');
INSERT INTO visits_20250415 VALUES ('37869549013565440', 'Edsger');
INSERT INTO visits_20250415 VALUES ('37869549030342657', 'Niklaus');
INSERT INTO visits_20250415 VALUES ('37869551014248448', 'Edsger');
INSERT INTO visits_20250415 VALUES ('37869551026831361', 'Niklaus');
CREATE TABLE `visits_20250416` (
  `id` bigint NOT NULL,
  `name` varchar(20) DEFAULT NULL,
  PRIMARY KEY (`id`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_0900_ai_ci;
