"""The Live, Map and Explore pages' data, and explanations of attempts. Nothing here decides."""
