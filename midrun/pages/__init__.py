"""What people see in a browser: the templates, styles and views that the replay report and the console share."""
