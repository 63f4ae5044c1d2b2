import java.sql.*;

/** Logs in with the URL given, runs each further argument as a query, and prints its first row. */
public class JdbcProbe {
  public static void main(String[] args) throws SQLException {
    try (Connection connection = DriverManager.getConnection(args[0])) {
      connection.setAutoCommit(false);
      connection.setTransactionIsolation(Connection.TRANSACTION_READ_COMMITTED);
      System.out.println("valid=" + connection.isValid(30) + " autocommit=" + connection.getAutoCommit()
          + " isolation=" + connection.getTransactionIsolation());
      for (int i = 1; i < args.length; i++) {
        try (PreparedStatement statement = connection.prepareStatement(args[i])) {
          ResultSet rows = statement.executeQuery();
          rows.next();
          for (int column = 1; column <= rows.getMetaData().getColumnCount(); column++) {
            System.out.println(rows.getMetaData().getColumnLabel(column) + "=" + rows.getObject(column));
          }
        } catch (SQLException error) {
          System.out.println("error=" + error.getErrorCode());
        }
      }
      connection.commit();
    }
  }
}
