driver: mysql
databases:
  - name: db0
    dsn: ${SHOP_DB0}
redis_counter:
  url: ${SHOP_REDIS}
  dsn: ${SHOP_DB0}
  timeout: 100ms
