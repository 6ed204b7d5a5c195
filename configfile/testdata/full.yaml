# Every key. Only driver and databases are required.
driver: mysql
databases:
  - name: db0
    dsn: app:${DB_PASSWORD}@tcp(db0.example:3306)/shop?parseTime=true
    replicas:
      - app:a$b$${c}@tcp(replica.example)/shop
  - name: db1
    dsn: app:${DB_PASSWORD}@tcp(db1.example:3306)/shop?parseTime=true
    shards: [1, 2]
all_shards: true
tables:
  - name: orders
    id: order_no
    key: user_id
    period: day
    local_unique: true
    mutable_key: true
  - name: items
    parent: order_id
    period: auto
    mutable_parent: true
  - name: wallets
    key: user_id
    no_id: true
layout:
  epoch: 2020-01-01
  tick: 1ms
  time_bits: 41
  shard_bits: 5
  worker_bits: 8
  sequence_bits: 9
since: 2026-01-01
table_rows: 5000000
commit: one_database
require_pruning: true
no_rollover: true
no_recovery: true
no_statement_cache: true
catalog_trust: 30s
lease_length: 5m
max_tables: 500
max_held_bytes: 1048576
max_spill_bytes: 268435456
