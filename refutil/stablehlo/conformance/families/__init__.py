"""The cases, a file for each family of ops. Importing a file adds its cases to the catalog."""
