"""What starts a run and moves it to its end."""
