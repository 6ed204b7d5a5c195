"""Uses the endpoint through PyMySQL, whose default is autocommit=0."""
import datetime
import decimal
import sys

import pymysql

port, schema, password = sys.argv[1:]


def connect(user, **options):
    return pymysql.connect(host="127.0.0.1", port=int(port), user=user, password=password, database=schema, **options)


def rows(connection, query, *args):
    with connection.cursor() as cursor:
        cursor.execute(query, args)
        return cursor.fetchall()


def same(got, want):
    if got != want:
        sys.exit(f"got {got!r}, want {want!r}")


writer, reader = connect("writer"), connect("reader", autocommit=True)
same((writer.get_autocommit(), reader.get_autocommit()), (False, True))
with writer.cursor() as cursor:
    same(cursor.execute("INSERT INTO orders (user_id, total, note) VALUES (%s, %s, %s)", (7, decimal.Decimal("0.10"), "ü'\\")), 1)
    made = cursor.lastrowid
    same(cursor.executemany("INSERT INTO orders (user_id) VALUES (%s)", [8, 9, 10]), 3)
same(rows(reader, "SELECT COUNT(*) FROM orders WHERE user_id > 6"), ((0,),))
writer.commit()
same(rows(reader, "SELECT * FROM orders WHERE id = %s", made), ((made, 7, decimal.Decimal("0.10"), "ü'\\"),))
rows(writer, "DELETE FROM orders")
writer.rollback()
same(rows(reader, "SELECT COUNT(*) FROM orders WHERE user_id > 6"), ((4,),))
same(
    rows(reader, "SELECT day, at, raw, twice, body FROM kinds WHERE n = 1"),
    ((datetime.date(2024, 2, 29), datetime.datetime(2024, 2, 29, 23, 59, 59, 1), b"\x00\xff'", 1e100, "日本\\"),),
)
try:
    rows(writer, "INSERT INTO kinds (n) VALUES (1)")
except pymysql.IntegrityError as error:
    print("done", error.args[0])
