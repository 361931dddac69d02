"""What the tests share: ORT's headers, built and real libraries, and ways to run the CLI and ORT."""
