"""Reading and writing of tables, labels files and review sheets."""
