"""What the run of a program, or the files of an environment, give away."""

from gpufix.knowledge.findings.kind import Kind

KINDS = (
    Kind(
        "file-damaged",
        "Application",
        meaning="A library, or one of nvcc's tools, is cut short or changed since its installation.",
        background="Package managers record the size or checksum of each file that they install, and this file no "
        "longer matches or is no whole library. A full disk is the usual cause.",
        command="df -h; dpkg --verify || rpm --verify --all --noscripts",
        reading="The first command shows the free space. The second takes minutes, and marks with a 5 each changed "
        "file of a system package. It does not cover Python's packages.",
        remedy="It names the file, and gives the line that reinstalls its system or Python package.",
        breaks=(),
    ),
    Kind(
        "library-too-old",
        "Application",
        meaning="A library lacks something that the program needs.",
        background="The program was built against a newer release of a library than the one that it gets, so a symbol "
        "or a version such as GLIBCXX_3.4.30 is not found. Often an old copy is in front of a good one.",
        command="/sbin/ldconfig -p | grep -F 'libstdc++'; echo \"LD_LIBRARY_PATH=$LD_LIBRARY_PATH\"",
        reading="Put in the library that your error names. The variable's directories come first, and then the list.",
        remedy="It names the copy that was loaded, and gives the line that puts a good one in front, if there is one.",
        breaks=(),
        hides=("framework-broken",),
    ),
    Kind(
        "build-tools-missing",
        "Application",
        meaning="A build cannot find a compiler, a header or a library.",
        background="Triton and torch.compile build small C modules while your program runs. That takes a C compiler "
        "and the file Python.h, which slim images and servers often lack.",
        command="command -v gcc clang g++; ls \"$(python3 -c 'import sysconfig; "
        'print(sysconfig.get_path("include"))\')/Python.h"',
        reading="It should print the path of a compiler and that of Python.h.",
        remedy="It says which is missing, and gives the line that installs it or names its directory.",
        breaks=(),
        hides=("cannot-start",),
    ),
    Kind(
        "gpu-unused",
        "Application",
        meaning="The program ended well, but never used the GPU.",
        background="Many programs fall back on the CPU without a word, or use the GPU only when they are told to.",
        command="nvidia-smi --query-compute-apps=pid,process_name --format=csv",
        reading="Run it in a second terminal while the program works. A program that uses the GPU is in the list.",
        remedy="It tells you so, and changes nothing. The exit code stays the same.",
        breaks=(),
    ),
)
