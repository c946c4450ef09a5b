"""`keyatlas try`: a stateless page that enrols one typist and verifies attempts."""
