import subprocess
import sys


def test_files_package_does_not_import_torch():
    modules = "sawtk.files.listings.listing, sawtk.files.images.decoded_cache"
    subprocess.run([sys.executable, "-c", f"import sys, {modules}; sys.exit('torch' in sys.modules)"], check=True)
