from tests.keyatlas.features.review.conftest import enrolled_directory, harness, review_deployment

__all__ = ["enrolled_directory", "harness", "review_deployment"]
