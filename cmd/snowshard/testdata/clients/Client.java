import java.math.BigDecimal;
import java.sql.*;
import java.util.*;

/** Uses the endpoint through JDBC, with statements prepared in the client and then in the server. */
public class Client {
    public static void main(String[] args) throws Exception {
        for (String options : List.of("", "?useServerPrepStmts=true")) {
            try (Connection c = DriverManager.getConnection("jdbc:mariadb://" + args[0] + "/" + args[1] + options, "writer", args[2])) {
                describe(c, args[1]);
                change(c);
            }
        }
        System.out.println("done");
    }

    static void describe(Connection c, String schema) throws SQLException {
        DatabaseMetaData m = c.getMetaData();
        same(column(m.getCatalogs(), "TABLE_CAT"), schema);
        same(column(m.getTables(schema, null, "%", new String[] {"TABLE"}), "TABLE_NAME"), "kinds orders");
        same(column(m.getColumns(schema, null, "orders", "%"), "COLUMN_NAME"), "id user_id total note");
        same(column(m.getColumns(schema, null, "orders", "note"), "COLUMN_SIZE"), "20");
        same(column(m.getPrimaryKeys(schema, null, "orders"), "COLUMN_NAME"), "id");
        same(column(m.getIndexInfo(schema, null, "orders", false, true), "INDEX_NAME"), "PRIMARY by_user");
        same(column(m.getImportedKeys(schema, null, "orders"), "FK_NAME"), "");
        same(column(m.getExportedKeys(schema, null, "orders"), "FK_NAME"), "");
        same(column(m.getProcedures(schema, null, "%"), "PROCEDURE_NAME"), "");
    }

    static void change(Connection c) throws SQLException {
        c.setTransactionIsolation(Connection.TRANSACTION_READ_COMMITTED);
        c.setAutoCommit(false);
        same(c.getTransactionIsolation() + " " + c.getAutoCommit(), Connection.TRANSACTION_READ_COMMITTED + " false");

        PreparedStatement insert = c.prepareStatement("INSERT INTO orders (user_id, total) VALUES (?, ?)", Statement.RETURN_GENERATED_KEYS);
        insert.setLong(1, 20);
        insert.setBigDecimal(2, new BigDecimal("9.99"));
        insert.executeUpdate();
        ResultSet keys = insert.getGeneratedKeys();
        keys.next();
        PreparedStatement select = c.prepareStatement("SELECT total FROM orders WHERE id = ?");
        select.setLong(1, keys.getLong(1));
        same(column(select.executeQuery(), "total"), "9.99");
        ResultSetMetaData total = select.getMetaData();
        same(total.getColumnTypeName(1) + total.getPrecision(1) + "," + total.getScale(1), "DECIMAL10,2");

        PreparedStatement batch = c.prepareStatement("INSERT INTO kinds (n, day, at, span, raw) VALUES (?, ?, ?, ?, ?)");
        for (int n = 20; n < 23; n++) {
            batch.setInt(1, n);
            batch.setDate(2, java.sql.Date.valueOf("2024-02-29"));
            batch.setTimestamp(3, Timestamp.valueOf("2024-06-01 01:02:03.000004"));
            batch.setTime(4, Time.valueOf("05:06:07"));
            batch.setBytes(5, new byte[] {0, -1});
            batch.addBatch();
        }
        batch.executeBatch();
        Statement s = c.createStatement();
        same(column(s.executeQuery("SELECT CONCAT_WS('|', day, at, span, HEX(raw)) AS v FROM kinds WHERE n = 22"), "v"),
            "2024-02-29|2024-06-01 01:02:03.000004|05:06:07.0|00FF");
        same("" + s.executeUpdate("UPDATE kinds SET day = day WHERE n >= 20"), "3");
        s.setMaxRows(2);
        same(column(s.executeQuery("SELECT n FROM kinds ORDER BY n DESC"), "n"), "22 21");
        c.rollback();
        same(column(s.executeQuery("SELECT n FROM kinds WHERE n >= 20"), "n") + c.isValid(10), "true");
    }

    static String column(ResultSet rows, String name) throws SQLException {
        StringJoiner values = new StringJoiner(" ");
        while (rows.next()) {
            values.add(rows.getString(name));
        }
        return values.toString();
    }

    static void same(String got, String want) {
        if (!got.equals(want)) {
            throw new AssertionError("got " + got + ", want " + want);
        }
    }
}
