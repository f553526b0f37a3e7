from mnist_lit.cli.main import run

if __name__ == "__main__":
    run()
