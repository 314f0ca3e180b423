import java.io.*;
import java.nio.charset.StandardCharsets;
import java.sql.*;
import java.util.*;

/** Reads lines of: URL, mode, SQL and parameters as type:value, apart by tabs. Prints a line for each. */
public class Jdbc {
    public static void main(String[] arguments) throws Exception {
        var in = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
        var out = new PrintStream(System.out, true, StandardCharsets.UTF_8);
        for (String line; (line = in.readLine()) != null; ) {
            String[] job = line.split("\t");
            try (Connection connection = DriverManager.getConnection(job[0])) {
                out.println(run(connection, job[1], job[2], Arrays.copyOfRange(job, 3, job.length)));
            } catch (SQLException error) {
                out.println("error " + error.getSQLState() + " " + error.toString().replace('\n', ' '));
            }
        }
    }

    static String run(Connection connection, String mode, String sql, String[] parameters)
            throws SQLException {
        if (mode.equals("metadata")) {
            DatabaseMetaData about = connection.getMetaData();
            about.getSQLKeywords();
            boolean isPostgres = about.getURL().contains("postgresql:");
            String catalog = isPostgres ? null : connection.getCatalog();
            return show(about.getTables(catalog, "public", sql, null))
                    + show(about.getColumns(catalog, "public", sql, "%"))
                    + show(about.getPrimaryKeys(catalog, "public", sql))
                    // MariaDB's driver finds them by SHOW CREATE TABLE.
                    + show(isPostgres ? about.getImportedKeys(catalog, "public", sql)
                            : about.getExportedKeys(catalog, "public", sql))
                    + show(about.getIndexInfo(catalog, "public", sql, false, true))
                    + show(about.getSchemas()) + show(about.getTypeInfo()).length();
        }
        connection.setAutoCommit(!mode.equals("transaction") && !mode.equals("fetch size"));
        // A bare question's "?" would be a parameter in a PreparedStatement.
        if (mode.equals("autocommit") && parameters.length == 0) {
            return show(connection.createStatement().executeQuery(sql));
        }
        PreparedStatement statement = connection.prepareStatement(sql);
        for (int n = 1; n <= parameters.length; n++) {
            String text = parameters[n - 1], value = text.substring(text.indexOf(':') + 1);
            if (text.startsWith("int:")) statement.setInt(n, Integer.parseInt(value));
            else if (text.startsWith("date:")) statement.setDate(n, java.sql.Date.valueOf(value));
            else if (text.startsWith("Decimal:")) statement.setObject(n, new java.math.BigDecimal(value));
            else statement.setString(n, value);
        }
        String described = mode.equals("describe") ? columns(statement.getMetaData()) : "";
        if (mode.equals("fetch size")) statement.setFetchSize(1);
        // From the fifth run on, the driver names the statement and reads binary.
        for (int run = 0; mode.equals("prepared") && run < 7; run++) statement.executeQuery().close();
        return described + show(statement.executeQuery());
    }

    static String columns(ResultSetMetaData about) throws SQLException {
        var columns = new ArrayList<String>();
        for (int n = 1; n <= about.getColumnCount(); n++) {
            columns.add(about.getColumnLabel(n) + " " + about.getColumnTypeName(n));
        }
        return columns.toString();
    }

    static String show(ResultSet rows) throws SQLException {
        var text = new StringBuilder(columns(rows.getMetaData()));
        while (rows.next()) {
            for (int n = 1; n <= rows.getMetaData().getColumnCount(); n++) {
                text.append('|').append(rows.getObject(n));
            }
        }
        return text.toString().replace('\n', ' ');
    }
}
