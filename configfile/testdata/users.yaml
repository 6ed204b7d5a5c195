driver: mysql
databases:
  - name: db0
    dsn: ${SHOP_DB0}
users:
  - name: analyst
    password: ${ANALYST_PASSWORD}
  - name: billing
    password: ${BILLING_PASSWORD}
    write: true
