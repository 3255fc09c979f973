"""`connnet serve`: predictions over HTTP, and a page to click on."""
