"""What each op gives, and its errors."""
