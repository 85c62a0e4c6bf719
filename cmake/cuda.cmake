# Finds the CUDA headers and NVRTC's folder, and sets CUBEK_HAVE_CUDA. Nothing is linked: the driver and NVRTC
# are opened at run time. FindCUDAToolkit would want nvcc, which NVIDIA's PyPI wheels of these do not hold.
option(CUBEK_CUDA "Build NVRTC, the CUDA device and the simulator, if the CUDA headers are found" ON)

set(CUBEK_HAVE_CUDA OFF)
if(CUBEK_CUDA)
  set(roots ${CUDAToolkit_ROOT} $ENV{CUDAToolkit_ROOT} $ENV{CUDA_HOME} /usr/local/cuda /opt/cuda)
  find_program(CUBEK_PYTHON python3)
  if(CUBEK_PYTHON)
    execute_process(
      COMMAND ${CUBEK_PYTHON} -c "import nvidia; print(*nvidia.__path__, sep=';')"
      OUTPUT_VARIABLE wheels OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
    list(APPEND roots ${wheels})
  endif()

  # A root is a toolkit, or the wheels' `nvidia` folder, or the folder that pip installed that into.
  set(includes "")
  foreach(root ${roots})
    file(GLOB found ${root}/include ${root}/targets/*/include ${root}/cu*/include ${root}/nvidia/cu*/include)
    list(APPEND includes ${found})
  endforeach()
  # Debian's packages are in the system's folders, which come after the hints.
  find_path(CUBEK_CUDA_INCLUDE cuda.h HINTS ${includes})
  find_path(CUBEK_NVRTC_INCLUDE nvrtc.h HINTS ${CUBEK_CUDA_INCLUDE} ${includes})
endif()

if(CUBEK_CUDA AND CUBEK_CUDA_INCLUDE AND CUBEK_NVRTC_INCLUDE)
  file(STRINGS ${CUBEK_CUDA_INCLUDE}/cuda.h version REGEX "^#define CUDA_VERSION [0-9]+")
  string(REGEX MATCH "[0-9]+" version "${version}")
  math(EXPR CUBEK_CUDA_MAJOR "${version} / 1000")
  if(CUBEK_CUDA_MAJOR GREATER_EQUAL 12)
    set(CUBEK_HAVE_CUDA ON)
  else()
    message(STATUS "CUDA ${CUBEK_CUDA_MAJOR} in ${CUBEK_CUDA_INCLUDE} is too old: it has no tensor maps")
  endif()
endif()

if(CUBEK_HAVE_CUDA)
  set(CUBEK_NVRTC_SONAME libnvrtc.so.${CUBEK_CUDA_MAJOR})
  find_library(CUBEK_NVRTC_LIBRARY ${CUBEK_NVRTC_SONAME}
    HINTS ${CUBEK_NVRTC_INCLUDE}/../lib64 ${CUBEK_NVRTC_INCLUDE}/../lib)
  get_filename_component(CUBEK_NVRTC_FOLDER "${CUBEK_NVRTC_LIBRARY}" DIRECTORY)
  message(STATUS "CUDA ${CUBEK_CUDA_MAJOR} headers: ${CUBEK_CUDA_INCLUDE}; NVRTC: ${CUBEK_NVRTC_LIBRARY}")
else()
  message(STATUS "No CUDA headers (cuda.h and nvrtc.h, version 12 or later): NVRTC, the CUDA device and the "
    "simulator are left out. Install the CUDA toolkit, or `pip install nvidia-cuda-nvrtc nvidia-cuda-runtime`, "
    "and set CUDAToolkit_ROOT if they are in an unusual place.")
endif()
