! This rank's block of the mesh: where it lies, who its neighbours are, and its fields.
module mesh
  use, intrinsic :: iso_c_binding, only: c_f_pointer, c_ptr
  use mpi_f08, only: mpi_cart_coords, mpi_cart_create, mpi_cart_shift, mpi_comm, mpi_comm_rank, &
                     mpi_comm_size, mpi_comm_world
  use deck, only: dp, give_up, problem
  use gpu, only: allocate_zeros, block_data, fill
  implicit none (type, external)
  public

  type(mpi_comm) :: grid
  integer :: rank
  ! By end (1 low, 2 high) and axis; mpi_proc_null at a wall.
  integer :: neighbour(2, 2)
  ! Owned cells, and how many cells of other ranks come before them.
  integer :: nx, ny, left, bottom
  real(dp), allocatable :: cell_x(:), cell_y(:)

  type(block_data) :: block
  ! The block's arrays, with their true bounds. They are on the GPU: only kernels may touch them.
  real(dp), pointer, dimension(:, :) :: density, energy, pressure, cell_volume
  real(dp), pointer, dimension(:, :) :: u, v, new_u, new_v, mass_flux_x, mass_flux_y

contains

  subroutine make_mesh(setup)
    type(problem), intent(in) :: setup
    integer :: i

    call split(setup%cells)
    block%cells = [nx, ny]
    block%width = setup%box / setup%cells
    allocate (cell_x(-1:nx + 2), cell_y(-1:ny + 2))
    cell_x(:) = [((left + i - 0.5_dp) * block%width(1), i = -1, nx + 2)]
    cell_y(:) = [((bottom + i - 0.5_dp) * block%width(2), i = -1, ny + 2)]

    call allocate_fields()
    do i = 1, size(setup%regions)
      call fill(block, setup%regions(i), left, bottom)
    end do
  end subroutine make_mesh

  ! Cuts the mesh into the blocks that have the shortest borders.
  subroutine split(cells)
    integer, intent(in) :: cells(2)
    integer :: ranks, columns, trial(2), parts(2), place(2), first(2), axis

    call mpi_comm_size(mpi_comm_world, ranks)
    parts = 0
    do columns = 1, ranks
      trial = [columns, ranks / columns]
      if (product(trial) /= ranks .or. any(cells / trial < 2)) cycle
      if (parts(1) == 0 .or. sum(trial * cells([2, 1])) < sum(parts * cells([2, 1]))) parts = trial
    end do
    if (parts(1) == 0) call give_up("too many ranks: each needs two cells each way")

    call mpi_cart_create(mpi_comm_world, 2, parts, [.false., .false.], .false., grid)
    call mpi_comm_rank(grid, rank)
    call mpi_cart_coords(grid, rank, 2, place)
    do axis = 1, 2
      call mpi_cart_shift(grid, axis - 1, 1, neighbour(1, axis), neighbour(2, axis))
    end do
    first = cells * place / parts
    left = first(1)
    bottom = first(2)
    nx = cells(1) * (place(1) + 1) / parts(1) - left
    ny = cells(2) * (place(2) + 1) / parts(2) - bottom
  end subroutine split

  subroutine allocate_fields()
    integer :: i

    call make(block%density, density, 0, 0)
    call make(block%energy, energy, 0, 0)
    call make(block%pressure, pressure, 0, 0)
    call make(block%cell_volume, cell_volume, 0, 0)
    call make(block%velocity(1), u, 1, 1)
    call make(block%velocity(2), v, 1, 1)
    call make(block%new_velocity(1), new_u, 1, 1)
    call make(block%new_velocity(2), new_v, 1, 1)
    call make(block%mass_flux(1), mass_flux_x, 1, 0)
    call make(block%mass_flux(2), mass_flux_y, 0, 1)
    block%viscosity = allocate_zeros((nx + 5) * (ny + 5))
    block%volume_flux = [(allocate_zeros((nx + 5) * (ny + 5)), i = 1, 2)]
    block%work = [(allocate_zeros((nx + 5) * (ny + 5)), i = 1, 3)]
    block%buffer = allocate_zeros(2 * (max(nx, ny) + 5))
  end subroutine allocate_fields

  ! A stagger of 1 puts the values on nodes or faces along that axis.
  subroutine make(address, field, stagger_x, stagger_y)
    type(c_ptr), intent(out) :: address
    real(dp), pointer, intent(out) :: field(:, :)
    integer, intent(in) :: stagger_x, stagger_y
    real(dp), pointer :: whole(:, :)

    address = allocate_zeros((nx + 5) * (ny + 5))
    call c_f_pointer(address, whole, [nx + 5, ny + 5])
    field(-1:, -1:) => whole(:nx + 4 + stagger_x, :ny + 4 + stagger_y)
  end subroutine make

end module mesh
