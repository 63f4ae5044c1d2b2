-- The image creates repl outside the binlog, so this must stay out of it too.
SET SESSION sql_log_bin = 0;
GRANT BINLOG MONITOR ON *.* TO 'repl'@'%';
